/* The calls that change nothing. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/error.h"
#include "runtime/shim/container.h"
#include "runtime/shim/events.h"
#include "runtime/shim/lock.h"
#include "runtime/shim/metrics.h"
#include "runtime/shim/service.h"

int task_state(struct call *call)
{
	struct arena *a = call->arena;
	const ProcessRequest *request = call->request;
	const struct process *p = call->process;
	StateReply *reply = call->reply = MESSAGE_NEW(a, state_reply);
	bool frozen = p->status == TASK_RUNNING && p->container->init.status == TASK_PAUSED;

	reply->id = is_init(p) ? request->id : request->exec_id;
	reply->exec_id = request->exec_id;
	reply->bundle = arena_printf(a, "%s", p->container->bundle);
	reply->pid = (uint32_t)p->host.pid;
	reply->status = (int32_t)(frozen ? TASK_PAUSED : p->status);
	reply->input = arena_printf(a, "%s", p->streams.names.input);
	reply->output = arena_printf(a, "%s", p->streams.names.output);
	reply->errors = arena_printf(a, "%s", p->streams.names.errors);
	reply->terminal = p->streams.names.terminal;
	reply->exit_status = p->status == TASK_STOPPED ? p->host.status : 0;
	reply->exited_at = process_exit_time(a, p);
	return 0;
}

int task_wait(struct call *call)
{
	const struct process *p = call->process;
	WaitReply *reply = call->reply = MESSAGE_NEW(call->arena, wait_reply);

	AWAIT(p->status == TASK_STOPPED || *call->abandoned, call->deadline);
	if (p->status != TASK_STOPPED)
		return error_set(*call->abandoned ? -ECANCELED : -ETIMEDOUT,
				 "process %s has not stopped", p->id);
	/* Kubernetes says OOMKilled only if the event is there before the exit. */
	if (p->container->oom.kills)
		events_flush();
	reply->exit_status = p->host.status;
	reply->exited_at = process_exit_time(call->arena, p);
	return 0;
}

static PidEntry *entry_for(struct arena *a, const struct container *c, pid_t pid)
{
	PidEntry *entry = MESSAGE_NEW(a, pid_entry);
	PidDetails details = PID_DETAILS__INIT;
	const struct process *p;

	entry->pid = (uint32_t)pid;
	LIST_FOREACH(p, &c->execs, link) {
		details.exec_id = TEXT(p->id);
		if (p->host.pid == pid && !p->host.exited)
			entry->details = any_of(a, "containerd.runc.v1.ProcessDetails", &details);
	}
	return entry;
}

/*
 * After a restart, containerd deletes a container that has no process, and its status with it. So
 * until containerd has heard of the exit, at least the process that stands for it is listed.
 */
int task_pids(struct call *call)
{
	struct arena *a = call->arena;
	const struct container *c = call->container;
	struct command_line command = container_command(a, c, "ps");
	PidsReply *reply = call->reply = MESSAGE_NEW(a, pids_reply);
	LIST_OF(PidEntry *) entries = { 0 };
	char *text = "";

	if (!c->init.host.pid || (c->init.status == TASK_STOPPED && !events_pending()))
		return 0;
	COMMAND_ADD(&command, "--format", "json", "--", c->id);
	int result = c->init.host.exited ? 0 : command_run(&command, NULL, &text);

	TRY(c->init.host.exited ? 0 : result);
	while ((text = strpbrk(text, "0123456789")))
		ARENA_APPEND(a, entries, entry_for(a, c, (pid_t)strtol(text, &text, 10)));
	if (!entries.count)
		ARENA_APPEND(a, entries, entry_for(a, c, c->init.host.pid));
	reply->entries = entries.at;
	reply->n_entries = entries.count;
	return 0;
}

int task_stats(struct call *call)
{
	const struct cgroup cgroup = call->container->cgroup;
	StatsReply *reply = call->reply = MESSAGE_NEW(call->arena, stats_reply);

	if (!cgroup_dir(&cgroup, CGROUP_MEMORY) && !cgroup_dir(&cgroup, CGROUP_CPUACCT))
		return error_set(-ESRCH, "container %s has no cgroup", call->container->id);
	reply->metrics = UNLOCKED(metrics_of(call->arena, &cgroup));
	return 0;
}

int task_connect(struct call *call)
{
	const TaskRequest *request = call->request;
	const struct container *c = container_find(request->id);
	ConnectReply *reply = call->reply = MESSAGE_NEW(call->arena, connect_reply);

	reply->shim_pid = (uint32_t)getpid();
	reply->task_pid = c ? (uint32_t)c->init.host.pid : 0;
	return 0;
}

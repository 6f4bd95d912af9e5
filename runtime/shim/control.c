/* The calls that act on a process which exists. */
#include <signal.h>

#include "lib/error.h"
#include "runtime/shim/container.h"
#include "runtime/shim/events.h"
#include "runtime/shim/lock.h"
#include "runtime/shim/service.h"

static int signal_container(struct arena *a, struct container *c, const KillRequest *request)
{
	struct command_line command = container_command(a, c, "kill");

	if (request->all)
		COMMAND_ADD(&command, "--all");
	COMMAND_ADD(&command, "--", c->id, arena_printf(a, "%u", request->signal));
	return command_run(&command, NULL, NULL);
}

/* The container's exit waits for theirs, which a broken Sentry need not tell them of. */
static void kill_execs(struct container *c)
{
	struct process *p;

	LIST_FOREACH(p, &c->execs, link)
		offspring_signal(&p->host, SIGKILL);
}

int task_kill(struct call *call)
{
	const KillRequest *request = call->request;
	struct process *p = call->process;

	if (request->signal >= NSIG)
		return error_set(-EINVAL, "there is no signal %u", request->signal);
	AWAIT(p->host.pid || !p->starting, call->deadline);
	if (is_init(p) && p->host.exited && request->signal == SIGKILL)
		kill_execs(p->container);
	if (p->host.exited || p->status == TASK_STOPPED)
		return error_set(-ESRCH, "process already finished");
	if (!p->host.pid)
		return error_set(-EBUSY, "process not created");
	if (!is_init(p)) {
		offspring_signal(&p->host, (int)request->signal);
		return 0;
	}
	int result = signal_container(call->arena, p->container, request);

	if (request->signal == SIGKILL)
		kill_execs(p->container);
	return result;
}

static int change_status(struct call *call, const char *verb, enum task_status from,
			 enum task_status to)
{
	struct container *c = call->container;

	if (c->init.status != from)
		return error_set(-EBUSY, "cannot %s a container that is not %s", verb,
				 from == TASK_PAUSED ? "paused" : "running");
	TRY(container_run(call->arena, c, verb));
	if (c->init.status != from)
		return 0;
	c->init.status = to;
	event_announce(to == TASK_PAUSED ? TOPIC_PAUSED : TOPIC_RESUMED, c->id);
	containers_settle();
	return 0;
}

int task_pause(struct call *call)
{
	return change_status(call, "pause", TASK_RUNNING, TASK_PAUSED);
}

int task_resume(struct call *call)
{
	return change_status(call, "resume", TASK_PAUSED, TASK_RUNNING);
}

int task_update(struct call *call)
{
	const UpdateRequest *request = call->request;
	struct command_line command = container_command(call->arena, call->container, "update");

	if (!request->resources)
		return error_set(-EINVAL, "an update needs resources");
	COMMAND_ADD(&command, "--resources", "-", "--", request->id);
	return command_run(&command, &request->resources->value, NULL);
}

static void add_checkpoint_flags(struct command_line *command, const CheckpointOptions *options)
{
	if (!options->exit)
		COMMAND_ADD(command, "--leave-running");
	if (options->open_tcp)
		COMMAND_ADD(command, "--tcp-established");
	if (options->external_unix_sockets)
		COMMAND_ADD(command, "--ext-unix-sk");
	if (options->terminal)
		COMMAND_ADD(command, "--shell-job");
	if (options->file_locks)
		COMMAND_ADD(command, "--file-locks");
	for (size_t i = 0; i < options->n_empty_namespaces; i++)
		COMMAND_ADD(command, "--empty-ns", options->empty_namespaces[i]);
	if (*options->work_path)
		COMMAND_ADD(command, "--work-path", options->work_path);
}

int task_checkpoint(struct call *call)
{
	const CheckpointRequest *request = call->request;
	const CheckpointOptions *options =
		message_unpack(call->arena, &checkpoint_options__descriptor,
			       request->options ? request->options->value : (byte_string){ 0 });
	struct command_line command = container_command(call->arena, call->container, "checkpoint");
	CheckpointEvent event = CHECKPOINT_EVENT__INIT;

	if (!options)
		return error_set(-EINVAL, "the checkpoint's options are malformed");
	event.id = request->id;
	event.path = *request->path ? request->path : options->image_path;
	add_checkpoint_flags(&command, options);
	COMMAND_ADD(&command, "--image-path", event.path, "--", request->id);
	TRY(command_run(&command, NULL, NULL));
	event_publish(TOPIC_CHECKPOINTED, &event);
	return 0;
}

int task_resize(struct call *call)
{
	const ResizeRequest *request = call->request;

	return streams_resize(&call->process->streams, request->rows, request->columns);
}

int task_close(struct call *call)
{
	const CloseRequest *request = call->request;

	if (request->input)
		streams_end_input(&call->process->streams);
	return 0;
}

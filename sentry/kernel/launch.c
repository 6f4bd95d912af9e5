#include "sentry/kernel/launch.h"

#include "sentry/kernel/internal.h"
#include "sentry/kernel/timers.h"
#include "sentry/kernel/tree.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/thread.h"
#include "sentry/vfs/context.h"
#include "sentry/vfs/fdtable.h"

enum {
	DEFAULT_OPEN_FILES = 1024,
	DEFAULT_OPEN_FILES_MAX = 4096,
	DEFAULT_QUEUE_BYTES = 819200,
	DEFAULT_TASKS_AND_SIGNALS = 32768,
};

struct launch {
	int (*load)(struct task *t, void *argument);
	void (*exited)(void *argument, int status);
	void *argument;
	bool loading;
	int error;
};

void launch_default_rlimits(struct abi_rlimit ret[RLIM_NLIMITS])
{
	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		ret[resource] = (struct abi_rlimit){ RLIM_INFINITY, RLIM_INFINITY };
	ret[RLIMIT_STACK].soft = MIB(8);
	ret[RLIMIT_CORE].soft = 0;
	ret[RLIMIT_NOFILE] = (struct abi_rlimit){ DEFAULT_OPEN_FILES, DEFAULT_OPEN_FILES_MAX };
	ret[RLIMIT_MEMLOCK] = (struct abi_rlimit){ MIB(8), MIB(8) };
	ret[RLIMIT_MSGQUEUE] = (struct abi_rlimit){ DEFAULT_QUEUE_BYTES, DEFAULT_QUEUE_BYTES };
	ret[RLIMIT_NPROC] = ret[RLIMIT_SIGPENDING] =
		(struct abi_rlimit){ DEFAULT_TASKS_AND_SIGNALS, DEFAULT_TASKS_AND_SIGNALS };
	ret[RLIMIT_NICE] = ret[RLIMIT_RTPRIO] = (struct abi_rlimit){ 0, 0 };
}

static void launched_main(void *argument)
{
	struct task *t = argument;
	struct launch *launch = t->process->launch;

	task_enter(t);
	launch->error = timers_limit_changed(t->process) ?: launch->load(t, launch->argument);
	launch->loading = false;
	waitq_wake(&t->process->changed, ALL_EVENTS);
	t->regs_replaced = false;
	if (launch->error >= 0)
		task_run(t);
	task_finish(t);
}

static int make_process(struct task *t, const struct launch_config *config)
{
	const struct launch launch = { config->load, config->exited, config->argument, true };
	struct process *p;

	TRY(pid_create(t->container->pid_ns, NULL, 0, &t->pid));
	TRY(process_create(t));
	p = t->process;
	p->sighand = sighand_copy(NULL);
	p->launch = heap_copy(&launch, sizeof(launch));
	if (!p->sighand || !p->launch)
		return -ENOMEM;
	TRY(tree_plant(p));
	memcpy(p->rlimits, config->rlimits, sizeof(p->rlimits));
	p->oom_score_adj = p->oom_score_adj_min = config->oom_score_adj;
	return session_create(p);
}

static int start_task(struct container *c, const struct launch_config *config, struct process **ret)
{
	SCOPED(unborn) struct task *t = NULL;

	if (c->pid_ns->closed)
		return -ESRCH;
	TRY(task_create(c, &t));
	t->held = true;
	t->no_new_privs = config->no_new_privs;
	t->cred = cred_get(config->cred);
	t->files = fdtable_get(config->files);
	t->fs = fs_context_get(config->fs);
	t->ns = ns_set_get(c->ns);
	TRY(make_process(t, config));
	TRY(thread_start(launched_main, t));
	task_publish(t);
	*ret = process_get(MOVE(t)->process);
	return 0;
}

int launch_create(struct container *c, const struct launch_config *config, struct process **ret)
{
	SCOPED(process) struct process *p = NULL;
	SCOPED(waiter) struct waiter w = { 0 };

	TRY(start_task(c, config, &p));
	waiter_subscribe(&w, &p->changed, ALL_EVENTS);
	while (p->launch->loading)
		sleep_uninterruptible(FOREVER);
	TRY(p->launch->error);
	*ret = MOVE(p);
	return 0;
}

int launch_adopt(struct process *p, const struct launch_config *config)
{
	const struct launch launch = { .exited = config->exited, .argument = config->argument };

	p->launch = heap_copy(&launch, sizeof(launch));
	return p->launch ? 0 : -ENOMEM;
}

void launch_release(struct process *p)
{
	if (!p->leader)
		return;
	p->leader->held = false;
	task_interrupt(p->leader);
}

void launch_report_exit(struct process *p)
{
	if (p->launch && p->launch->error >= 0 && p->launch->exited)
		p->launch->exited(p->launch->argument, p->exit_status);
}

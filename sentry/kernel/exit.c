/* How tasks and processes end, and how execve() ends all but one task. */
#include "sentry/kernel/internal.h"

#include "sentry/fs/hostio.h"
#include "sentry/kernel/ptrace.h"
#include "sentry/kernel/timers.h"
#include "sentry/kernel/tree.h"
#include "sentry/mm/mm.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/fdtable.h"

static void task_kill(struct task *t)
{
	t->killed = t->attention = true;
	if (!t->sleeper)
		return;
	t->sleeper->killed = true;
	sleeper_wake(t->sleeper);
}

void task_exit(struct task *t, int status)
{
	t->exit_status = status;
	t->killed = t->attention = true;
}

/* Robust lists are walked in the dying process's memory, if another process could tell. */
static void end_stub(struct process *p)
{
	struct task *t;

	TAILQ_FOREACH(t, &p->tasks, in_process)
		if (t->mm)
			break;
	if (t && mm_has_shared_writable(t->mm))
		stub_halt(p->stub);
	else if (t)
		stub_kill(p->stub);
}

void process_kill_tasks(struct process *p, const struct task *spared)
{
	struct task *t;

	TAILQ_FOREACH(t, &p->tasks, in_process) {
		if (t == spared)
			continue;
		task_kill(t);
		if (t->context)
			context_abandon(t->context);
	}
}

void process_mark_exiting(struct process *p, int status)
{
	if (!p->exiting)
		p->exit_status = status;
	p->exiting = true;
	p->stop_signal = 0;
	p->stop_complete = p->stop_unreported = p->continue_unreported = false;
}

void process_exit(struct process *p, int status)
{
	struct task *self = task_current();

	process_mark_exiting(p, status);
	if (self && self->process == p && p->live_count == 1)
		return task_kill(self);
	end_stub(p);
	process_kill_tasks(p, NULL);
}

static void task_release_vfork_parent(struct task *t)
{
	struct task *parent = MOVE(t->vfork_parent);

	if (!parent)
		return;
	parent->vfork_child = NULL;
	task_interrupt(parent);
}

void task_reap(struct task *t)
{
	t->state = TASK_REAPED;
	sigqueue_discard(&t->signals, UINT64_MAX);
	TAILQ_REMOVE(&t->process->tasks, t, in_process);
	TAILQ_REMOVE(&t->container->tasks, t, in_container);
	t->container->task_count--;
	t->pid->task = NULL;
	t->pid->exit_status = t->process->exiting ? t->process->exit_status : t->exit_status;
	waitq_wake(&t->pid->exited, ALL_EVENTS);
	for (struct pid_ns *ns = task_pid_ns(t); ns; ns = ns->parent)
		if (ns->closed && ns->init)
			waitq_wake(&ns->init->changed, ALL_EVENTS);
	pid_detach(t->pid);
	task_put(t);
}

void process_reap(struct process *p)
{
	SCOPED(process) struct process *held = process_get(p);
	struct usage used;

	process_usage(p, &used);
	usage_add(&p->container->ended_usage, &used);
	process_set_parent(p, NULL, NULL);
	pgroup_leave(p);
	sigqueue_discard(&p->signals, UINT64_MAX);
	if (pid_ns_of(p->pid)->init == p)
		pid_ns_of(p->pid)->init = NULL;
	process_detach_stub(p);
	task_reap(MOVE(p->leader));
}

static void become_zombie(struct task *t)
{
	t->state = TASK_ZOMBIE;
	if (t != t->process->leader && t->ptrace)
		ptrace_ended(t);
	if (t != t->process->leader)
		task_reap(t);
}

static void finish_thread(struct task *t)
{
	struct process *p = t->process;

	task_pass_on_children(t);
	become_zombie(t);
	process_check_stopped(p);
	if (p->executing)
		waitq_wake(&p->changed, ALL_EVENTS);
}

static void finish_process(struct task *t)
{
	struct process *p = t->process;

	process_mark_exiting(p, t->exit_status);
	if (p->timers)
		timers_exit(p);
	if (process_leads_session(p))
		session_leader_exit(p);
	if (pid_ns_of(p->pid)->init == p)
		process_end_namespace(p);
	process_orphan_children(p);
	become_zombie(t);
	if (p->leader->ptrace)
		ptrace_ended(p->leader);
	p->zombie = true;
	waitq_wake(&p->pid->exited, ALL_EVENTS);
	process_report_exit(p);
}

void task_finish(struct task *t)
{
	struct process *p = t->process;

	t->state = TASK_EXITING;
	ptrace_exiting(t);
	signal_retarget(p, p->signals.pending);
	if (t->mm)
		futex_release_task(t);
	task_release_vfork_parent(t);
	if (t->vfork_child)
		MOVE(t->vfork_child)->vfork_parent = NULL;
	hostio_gather_closes();
	task_release_resources(t);
	hostio_finish_closes();
	if (p->live_count == 1)
		tree_measure(p);
	if (--p->live_count)
		finish_thread(t);
	else
		finish_process(t);
	waitq_wake(&t->container->rest_changed, ALL_EVENTS);
	t->sleeper = NULL;
	task_enter(NULL);
	task_put(t);
}

static int kill_other_threads(struct task *t)
{
	struct process *p = t->process;
	SCOPED(waiter) struct waiter w = { 0 };
	int result = 0;

	p->executing = t;
	end_stub(p);
	process_kill_tasks(p, t);
	waiter_subscribe(&w, &p->changed, ALL_EVENTS);
	while (!result && p->live_count > 1)
		result = sleep_killable(FOREVER);
	p->executing = NULL;
	return result;
}

/* The two swap pids, and the old leader is reaped as any thread would be. */
static void take_over_leader(struct task *t)
{
	struct process *p = t->process;
	struct task *leader = p->leader;

	leader->pid = t->pid;
	leader->pid->task = leader;
	t->pid = p->pid;
	t->pid->task = t;
	t->start_time = leader->start_time;
	p->leader = t;
	task_reap(leader);
}

static int unshare_for_exec(struct task *t)
{
	struct process *p = t->process;
	struct sighand *own;

	TRY(fdtable_unshare(&t->files));
	if (ref_count(&p->sighand->ref) == 1)
		return 0;
	own = sighand_copy(p->sighand);
	if (!own)
		return -ENOMEM;
	sighand_put(p->sighand);
	p->sighand = own;
	return 0;
}

int task_exec_begin(struct task *t)
{
	int result;

	if (t->killed)
		return -EINTR;
	if (t->process->live_count > 1)
		TRY(kill_other_threads(t));
	if (t->process->leader != t)
		take_over_leader(t);
	futex_release_task(t);
	result = unshare_for_exec(t);
	if (result < 0)
		signal_force_fatal(t, SIGSEGV);
	return result;
}

static void leave_old_program(struct task *t)
{
	struct process *p = t->process;
	struct usage used;

	task_release_vfork_parent(t);
	stub_usage(p->stub, &used);
	usage_add(&p->past_usage, &used);
	t->past_cpu_time = p->past_usage.user_time + p->past_usage.system_time;
	process_detach_stub(p);
	task_detach_context(t);
}

/* A child could otherwise send a signal of its choice to a program that has gained privilege. */
static void reset_exit_signals(struct process *p)
{
	struct process *child;

	p->exit_signal = SIGCHLD;
	TAILQ_FOREACH(child, &p->children, sibling)
		if (!child->zombie || child->exit_withheld)
			child->exit_signal = SIGCHLD;
}

void task_exec_commit(struct task *t, struct context *context, struct mm *mm,
		      const struct cred *cred, const char *name)
{
	struct process *p = t->process;

	if (t->context)
		leave_old_program(t);
	task_set_cred(t, cred);
	task_attach_context(t, context, mm);
	task_set_comm(t, name);
	if (p->timers)
		timers_exec(p);
	sighand_reset_handlers(p->sighand);
	t->altstack = (struct abi_stack){ .flags = SS_DISABLE };
	t->regs_replaced = t->attention = true;
	p->has_executed = true;
	p->executions++;
	p->membarriers = 0;
	reset_exit_signals(p);
}

/* Parents and children: who is told of a change, and who adopts an orphan. */
#include "sentry/kernel/internal.h"

#include <sys/wait.h>

#include "sentry/kernel/wait.h"
#include "sentry/vfs/cred.h"

void process_set_parent(struct process *p, struct process *parent, struct task *parent_task)
{
	if (p->parent)
		TAILQ_REMOVE(&p->parent->children, p, sibling);
	p->parent = parent;
	p->parent_task = parent_task;
	if (parent)
		TAILQ_INSERT_TAIL(&parent->children, p, sibling);
}

/* The leader outlasts the other tasks, so it stands in when all of them are exiting. */
static struct task *guardian(const struct process *p)
{
	return process_live_task(p) ?: p->leader;
}

struct abi_siginfo child_siginfo(const struct task *child, const struct task *viewer, int status)
{
	struct abi_siginfo info = { .signo = SIGCHLD };

	info.child.pid = task_sees(viewer, child->pid);
	info.child.uid = uid_to_guest(viewer->cred->user_ns, child->cred->uid);
	if (WIFCONTINUED(status)) {
		info.code = CLD_CONTINUED;
		info.child.status = SIGCONT;
	} else if (WIFSTOPPED(status)) {
		info.code = CLD_STOPPED;
		info.child.status = status >> 8;
	} else if (WIFSIGNALED(status)) {
		info.code = WCOREDUMP(status) ? CLD_DUMPED : CLD_KILLED;
		info.child.status = WTERMSIG(status);
	} else {
		info.code = CLD_EXITED;
		info.child.status = WEXITSTATUS(status);
	}
	return info;
}

static void signal_parent(struct process *p, int signal, int status)
{
	struct abi_siginfo info = child_siginfo(p->leader, p->parent_task, status);
	struct usage used;

	process_usage(p, &used);
	info.signo = signal;
	info.child.user_ticks = used.user_time / NS_PER_TICK;
	info.child.system_ticks = used.system_time / NS_PER_TICK;
	signal_process(p->parent, &info, NULL);
}

void process_report_job_change(struct process *p, int status)
{
	const struct abi_sigaction *action;

	if (!p->parent)
		return;
	action = signal_action(p->parent, SIGCHLD);
	if (action->handler != ABI_SIG_IGN && !(action->flags & SA_NOCLDSTOP))
		signal_parent(p, SIGCHLD, status);
	waitq_wake(&p->parent->changed, ALL_EVENTS);
}

static bool is_dying_init(const struct process *p)
{
	return pid_ns_of(p->pid)->closed && pid_ns_of(p->pid)->init == p;
}

static void notify_parent_of_exit(struct process *p)
{
	const struct abi_sigaction *action = signal_action(p->parent, SIGCHLD);
	bool ignored = p->exit_signal == SIGCHLD && action->handler == ABI_SIG_IGN;
	bool unwanted = p->exit_signal == SIGCHLD && (action->flags & SA_NOCLDWAIT);

	if (p->exit_withheld)
		return;
	if (signal_valid(p->exit_signal) && !ignored)
		signal_parent(p, p->exit_signal, p->exit_status);
	waitq_wake(&p->parent->changed, ALL_EVENTS);
	if (ignored || unwanted || is_dying_init(p->parent))
		process_reap(p);
}

void process_report_exit(struct process *p)
{
	if (pgroup_tied_by(p, p->parent))
		pgroup_hang_up_if_orphaned(p->group);
	if (p->parent)
		return notify_parent_of_exit(p);
	launch_report_exit(p);
	process_reap(p);
}

void process_release_exit(struct process *p)
{
	p->exit_withheld = false;
	if (p->parent)
		notify_parent_of_exit(p);
}

static void send_parent_death_signals(struct process *child, struct task *dead)
{
	struct task *t;

	TAILQ_FOREACH(t, &child->tasks, in_process) {
		const struct abi_siginfo info = { .signo = t->parent_death_signal };

		if (info.signo && !signal_permitted(dead, t, info.signo))
			signal_process(child, &info, dead);
	}
}

void task_pass_on_children(struct task *t)
{
	struct process *child;

	TAILQ_FOREACH(child, &t->process->children, sibling) {
		if (child->parent_task != t)
			continue;
		child->parent_task = guardian(t->process);
		send_parent_death_signals(child, t);
	}
}

static struct process *find_reaper(const struct process *p)
{
	struct pid_ns *ns = pid_ns_of(p->pid);

	for (struct process *up = p->parent; up && pid_ns_of(up->pid) == ns; up = up->parent)
		if (up->is_subreaper && process_live_task(up))
			return up;
	return ns->init;
}

static void orphan(struct process *child, struct process *reaper)
{
	bool was_tied = !child->zombie && pgroup_tied_by(child, child->parent);

	send_parent_death_signals(child, child->parent_task);
	process_set_parent(child, reaper, guardian(reaper));
	child->exit_signal = SIGCHLD;
	if (was_tied)
		pgroup_hang_up_if_orphaned(child->group);
	if (child->zombie)
		notify_parent_of_exit(child);
}

/* An init has no children left by now, and a namespace with any process in it has an init. */
void process_orphan_children(struct process *p)
{
	while (!TAILQ_EMPTY(&p->children))
		orphan(TAILQ_FIRST(&p->children), find_reaper(p));
}

static bool has_company(const struct process *init)
{
	struct pid_ns *ns = pid_ns_of(init->pid);
	SCOPED(process) struct process *other = process_next(ns, 2);

	return other;
}

void process_end_namespace(struct process *init)
{
	struct pid_ns *ns = pid_ns_of(init->pid);
	SCOPED(waiter) struct waiter w = { 0 };
	struct process *child, *next;

	ns->closed = true;
	FOR_EACH_SANDBOX_TASK(t)
		if (t == t->process->leader && t->process != init && pid_nr(t->pid, ns))
			signal_from_outside(t->process, SIGKILL);
	TAILQ_FOREACH_SAFE(child, &init->children, sibling, next)
		if (child->zombie)
			process_reap(child);
	waiter_subscribe(&w, &init->changed, ALL_EVENTS);
	while (has_company(init))
		sleep_uninterruptible(FOREVER);
}

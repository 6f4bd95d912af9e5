/*
 * A child is built where nobody can see it, since building yields. Only when nothing can fail any
 * more is it published, in one step.
 */
#include "sentry/kernel/clone.h"

#include "sentry/kernel/copy.h"
#include "sentry/kernel/internal.h"
#include "sentry/kernel/ipc/sem.h"
#include "sentry/kernel/memory.h"
#include "sentry/kernel/pidfd.h"
#include "sentry/kernel/ptrace.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/kernel/timers.h"
#include "sentry/kernel/tree.h"
#include "sentry/mm/mm.h"
#include "sentry/sync/thread.h"
#include "sentry/vfs/fdtable.h"

static bool has_both(uint64_t flags, uint64_t these, uint64_t those)
{
	return (flags & these) && (flags & those);
}

static int check_flags(const struct task *t, uint64_t flags)
{
	if (has_both(flags, CLONE_FS, CLONE_NEWNS | CLONE_NEWUSER) ||
	    has_both(flags, CLONE_THREAD, CLONE_NEWUSER | CLONE_NEWPID) ||
	    has_both(flags, CLONE_SYSVSEM, CLONE_NEWIPC) ||
	    has_both(flags, CLONE_PIDFD, CLONE_DETACHED))
		return -EINVAL;
	if (((flags & CLONE_THREAD) && !(flags & CLONE_SIGHAND)) ||
	    ((flags & CLONE_SIGHAND) && !(flags & CLONE_VM)))
		return -EINVAL;
	if ((flags & CLONE_PARENT) && task_pid_ns(t)->init == t->process)
		return -EINVAL;
	if ((flags & CLONE_THREAD) && t->ns->pid_for_children != task_pid_ns(t))
		return -EINVAL;
	return 0;
}

static int choose_pid(struct task *t, struct task *child, const struct clone_request *request)
{
	struct pid_ns *ns = child->ns->pid_for_children;

	if (request->wanted_pid_count > ns->level + 1)
		return -EINVAL;
	for (size_t i = 0; i < request->wanted_pid_count; i++, ns = ns->parent)
		if (!cred_ns_capable(t->cred, ns->ns.owner, CAP_SYS_ADMIN) &&
		    !cred_ns_capable(t->cred, ns->ns.owner, CAP_CHECKPOINT_RESTORE))
			return -EPERM;
	return pid_create(child->ns->pid_for_children, request->wanted_pids,
			  request->wanted_pid_count, &child->pid);
}

static struct task_sched inherit_sched(struct task_sched sched)
{
	sched.default_timer_slack = sched.timer_slack;
	if (!sched.reset_on_fork)
		return sched;
	if (sched.priority)
		sched.policy = sched.priority = sched.nice = 0;
	sched.nice = MAX(sched.nice, 0);
	sched.reset_on_fork = false;
	return sched;
}

static void inherit_task(const struct task *t, struct task *child,
			 const struct clone_request *request)
{
	memcpy(child->comm, t->comm, sizeof(t->comm));
	child->personality = t->personality;
	child->mempolicy = t->mempolicy;
	child->sched = inherit_sched(t->sched);
	child->resting_mask = signal_mask(t);
	if ((request->flags & (CLONE_VM | CLONE_VFORK)) != CLONE_VM)
		child->altstack = t->altstack;
	if (request->flags & CLONE_CHILD_SETTID)
		child->set_child_tid = request->child_tid;
	if (request->flags & CLONE_CHILD_CLEARTID)
		child->futex.clear_child_tid = request->child_tid;
}

static int inherit_process(const struct process *from, struct task *child,
			   const struct clone_request *request)
{
	struct process *p;

	TRY(process_create(child));
	p = child->process;
	p->exit_signal = request->flags & CLONE_PARENT ? from->exit_signal : request->exit_signal;
	p->tree = tree_get(from->tree);
	p->thp_disabled = from->thp_disabled;
	p->oom_score_adj = from->oom_score_adj;
	p->oom_score_adj_min = from->oom_score_adj_min;
	p->membarriers = from->membarriers;
	memcpy(p->rlimits, from->rlimits, sizeof(p->rlimits));
	p->sighand = request->flags & CLONE_SIGHAND ? sighand_get(from->sighand)
						    : sighand_copy(from->sighand);
	if (!p->sighand)
		return -ENOMEM;
	if (request->flags & CLONE_CLEAR_SIGHAND)
		sighand_reset_handlers(p->sighand);
	return 0;
}

static int clone_context(struct task *t, struct task *child, const struct clone_request *request)
{
	enum clone_kind kind = request->flags & CLONE_THREAD ? CLONE_KIND_THREAD
			       : request->flags & CLONE_VM   ? CLONE_KIND_SHARED
							     : CLONE_KIND_FORK;
	struct context *context;
	struct regs *regs;
	struct mm *mm;

	TRY(mm_clone(t->mm, t->context, kind, &context, &mm));
	task_attach_context(child, context, mm);
	regs = context_regs(context);
	regs->rax = 0;
	if (request->stack)
		regs->rsp = request->stack;
	if (request->flags & CLONE_SETTLS)
		regs->fs_base = request->tls;
	return 0;
}

static int build_child(struct task *t, struct task *child, const struct clone_request *request)
{
	SCOPED(belongings) struct belongings b = { 0 };

	TRY(belongings_derive(t, request->flags ^ (CLONE_FS | CLONE_FILES), &b));
	belongings_swap(&b, child);
	inherit_task(t, child, request);
	if ((request->flags & CLONE_SETTLS) && request->tls >= USER_ADDRESS_LIMIT)
		return -EPERM;
	TRY(choose_pid(t, child, request));
	if (request->flags & CLONE_THREAD)
		child->process = process_get(t->process);
	else
		TRY(inherit_process(t->process, child, request));
	/* Giving the list up takes a process. */
	if (request->flags & CLONE_SYSVSEM)
		TRY(sem_undo_share(t, child));
	return clone_context(t, child, request);
}

static void child_main(void *argument)
{
	struct task *t = argument;
	pid_t tid = task_sees(t, t->pid);

	task_enter(t);
	memory_confine_if_ruled(t); /* a hostile child can hold up what follows */
	if (t == t->process->leader &&
	    (mm_finish_fork(t->mm, t->context) < 0 || timers_limit_changed(t->process) < 0))
		process_exit(t->process, SIGKILL);
	if (t->set_child_tid.addr && !t->killed)
		IGNORE(COPY_OUT(t, t->set_child_tid, &tid));
	task_run(t);
	task_finish(t);
}

static void join_family(struct task *t, struct process *p, uint64_t flags)
{
	struct process *from = t->process;

	if (flags & CLONE_PARENT)
		process_set_parent(p, from->parent, from->parent_task);
	else
		process_set_parent(p, from, t);
	pgroup_enter(p, from->group);
	p->has_terminal = from->has_terminal;
	for (int signal = 1; t->broadcasts && signal <= SIGNAL_MAX; signal++)
		if (t->broadcasts & SIGNAL_BIT(signal))
			signal_process_kernel(p, signal);
}

/* Whether the child's pid namespaces are still, or by now, ones that a task can start in. */
static bool can_enter_namespaces(const struct task *child)
{
	for (struct pid_ns *ns = task_pid_ns(child); ns; ns = ns->parent)
		if (ns->closed ||
		    (!ns->init && (ns != task_pid_ns(child) || pid_nr(child->pid, ns) != 1)))
			return false;
	return true;
}

static int start_child(struct task *t, struct task *child, const struct clone_request *request)
{
	pid_t nr = task_sees(t, child->pid);

	if (request->flags & CLONE_PARENT_SETTID)
		IGNORE(COPY_OUT_NOW(t, request->parent_tid, &nr));
	if (t->killed)
		return -EINTR;
	if (!can_enter_namespaces(child))
		return -ENOMEM;
	TRY(thread_start(child_main, child));
	/* Only now, since another thread may have changed these while we yielded. */
	child->seccomp = seccomp_get(t->seccomp);
	child->no_new_privs = t->no_new_privs;
	task_deny_shortcuts(child, t->shortcuts_denied);
	task_publish(child);
	if (!(request->flags & CLONE_THREAD))
		join_family(t, child->process, request->flags);
	if (t->ptrace)
		ptrace_cloned(t, child, request->flags, request->exit_signal);
	if (request->flags & CLONE_VFORK) {
		child->vfork_parent = t;
		t->vfork_child = child;
		t->attention = true;
	}
	return nr;
}

static int start_child_with_pidfd(struct task *t, struct task *child,
				  const struct clone_request *request)
{
	SCOPED(file) struct file *f = NULL;
	int fd, result;

	TRY(pidfd_create(child->pid, request->flags & CLONE_THREAD ? ABI_PIDFD_THREAD : 0, &f));
	fd = TRY(fd_reserve(t->files, 0, task_rlimit(t, RLIMIT_NOFILE)));
	result = COPY_OUT_NOW(t, request->pidfd, &fd) ?: start_child(t, child, request);
	if (result < 0)
		fd_unreserve(t->files, fd);
	else
		fd_install(t->files, fd, f, true);
	return result;
}

static int make_child(struct task *t, const struct clone_request *request)
{
	SCOPED(unborn) struct task *child = NULL;
	int nr;

	TRY(task_create(t->container, &child));
	TRY(build_child(t, child, request));
	nr = TRY(request->flags & CLONE_PIDFD ? start_child_with_pidfd(t, child, request)
					      : start_child(t, child, request));
	child = NULL; /* the reference is its thread's now */
	return nr;
}

int task_clone(struct task *t, const struct clone_request *request)
{
	TRY(check_flags(t, request->flags));
	/* A signal that was sent to the group before this call must not miss the child. */
	if (t->sleeper->interrupted)
		return -ERESTARTNOINTR;
	t->broadcasts = 0;
	TRY(task_check_user_limit(t));
	t->over_user_limit = false;
	t->cloning = true;
	int nr = make_child(t, request);

	t->cloning = false;
	return nr;
}

/* Making and ending tasks, and their ids, groups and sessions. */
#include "syscalls/process.h"

#include <sys/wait.h>

#include "lib/log.h"
#include "sentry/kernel/clone.h"

SYSCALL(fork)
{
	return task_clone(t, &(struct clone_request){ .exit_signal = SIGCHLD });
}

SYSCALL(vfork)
{
	return task_clone(t, &(struct clone_request){ CLONE_VM | CLONE_VFORK, SIGCHLD });
}

SYSCALL(clone)
{
	const struct clone_request request = {
		.flags = ARG_UINT(0) & ~(unsigned)CSIGNAL,
		.exit_signal = ARG_INT(0) & CSIGNAL,
		.stack = ARG_ULONG(1),
		.pidfd = ARG_PTR(2),
		.parent_tid = ARG_PTR(2),
		.child_tid = ARG_PTR(3),
		.tls = ARG_ULONG(4),
	};

	if ((request.flags & CLONE_PIDFD) && (request.flags & CLONE_PARENT_SETTID))
		return -EINVAL;
	return task_clone(t, &request);
}

static bool clone_flags_valid(const struct abi_clone_args *a)
{
	const uint64_t known = UINT32_MAX | CLONE_CLEAR_SIGHAND | CLONE_INTO_CGROUP;

	if ((a->flags & ~known) || (a->flags & (CLONE_DETACHED | (CSIGNAL & ~CLONE_NEWTIME))))
		return false;
	if ((a->flags & CLONE_SIGHAND) && (a->flags & CLONE_CLEAR_SIGHAND))
		return false;
	if ((a->flags & CLONE_PIDFD) && (a->flags & CLONE_PARENT_SETTID) &&
	    a->pidfd == a->parent_tid)
		return false;
	return !(a->flags & (CLONE_THREAD | CLONE_PARENT)) || !a->exit_signal;
}

static int clone_args_in(struct task *t, gptr src, size_t size, struct abi_clone_args *a)
{
	struct grange stack;

	if (size > PAGE_SIZE)
		return -E2BIG;
	if (size < CLONE_ARGS_SIZE_VER0)
		return -EINVAL;
	TRY(copy_struct_in(t, a, sizeof(*a), src, size));
	if (a->set_tid_size > PID_NS_MAX_LEVEL || !a->set_tid != !a->set_tid_size ||
	    a->exit_signal > SIGNAL_MAX || !clone_flags_valid(a) || !a->stack != !a->stack_size ||
	    grange_of(GPTR(a->stack), a->stack_size, 1, &stack) < 0)
		return -EINVAL;
	if (!(a->flags & CLONE_INTO_CGROUP))
		return 0;
	log_unsupported("CLONE_INTO_CGROUP");
	return a->cgroup > INT32_MAX || size < CLONE_ARGS_SIZE_VER2 ? -EINVAL : -EBADF;
}

SYSCALL(clone3)
{
	struct abi_clone_args a;
	struct clone_request request;

	TRY(clone_args_in(t, ARG_PTR(0), ARG_ULONG(1), &a));
	request = (struct clone_request){
		.flags = a.flags,
		.exit_signal = (int)a.exit_signal,
		.stack = a.stack + a.stack_size,
		.pidfd = GPTR(a.pidfd),
		.parent_tid = GPTR(a.parent_tid),
		.child_tid = GPTR(a.child_tid),
		.tls = a.tls,
		.wanted_pid_count = a.set_tid_size,
	};
	if (a.set_tid)
		TRY(copy_in(t, request.wanted_pids, GPTR(a.set_tid),
			    a.set_tid_size * sizeof(pid_t)));
	return task_clone(t, &request);
}

SYSCALL(unshare)
{
	return task_unshare(t, ARG_ULONG(0));
}

SYSCALL(exit)
{
	task_exit(t, W_EXITCODE(ARG_INT(0) & UINT8_MAX, 0));
	return 0;
}

SYSCALL(exit_group)
{
	process_exit(t->process, W_EXITCODE(ARG_INT(0) & UINT8_MAX, 0));
	return 0;
}

SYSCALL(set_tid_address)
{
	t->futex.clear_child_tid = ARG_PTR(0);
	return task_sees(t, t->pid);
}

SYSCALL(getpid)
{
	return task_sees(t, t->process->pid);
}

SYSCALL(gettid)
{
	return task_sees(t, t->pid);
}

SYSCALL(getppid)
{
	return t->process->parent ? task_sees(t, t->process->parent->pid) : 0;
}

SYSCALL(getpgrp)
{
	return task_sees(t, t->process->group->pid);
}

SYSCALL(getpgid)
{
	TASK_ARG(target, ARG_INT(0));

	return task_sees(t, target->process->group->pid);
}

SYSCALL(getsid)
{
	TASK_ARG(target, ARG_INT(0));

	return task_sees(t, target->process->group->session->pid);
}

SYSCALL(setsid)
{
	TRY(session_create(t->process));
	return task_sees(t, t->process->pid);
}

static int check_may_regroup(const struct process *caller, const struct process *p)
{
	if (p != caller && p->parent != caller)
		return -ESRCH;
	if (p->group->session != caller->group->session)
		return -EPERM;
	if (p != caller && p->has_executed)
		return -EACCES;
	return process_leads_session(p) ? -EPERM : 0;
}

static int set_process_group(struct task *t, pid_t nr, pid_t group_nr)
{
	TASK_ARG(target, nr);
	struct process *p = target->process;
	struct pid *named = pid_find(task_pid_ns(t), group_nr);

	if (target != p->leader)
		return -EINVAL;
	TRY(check_may_regroup(t->process, p));
	if (named == p->pid)
		return pgroup_join(p, NULL);
	if (!named || !named->group || named->group->session != p->group->session)
		return -EPERM;
	return pgroup_join(p, named->group);
}

SYSCALL(setpgid)
{
	pid_t nr = ARG_INT(0) ?: task_sees(t, t->process->pid);
	pid_t group_nr = ARG_INT(1) ?: nr;

	return group_nr < 0 ? -EINVAL : set_process_group(t, nr, group_nr);
}

/* Calls that name a process or a namespace by a descriptor. */
#include "sentry/kernel/pidfd.h"

#include "sentry/kernel/clone.h"
#include "sentry/kernel/nsfs.h"
#include "sentry/procfs/procfs.h"
#include "syscalls/path.h"
#include "syscalls/process.h"

enum signal_scope {
	SCOPE_THREAD = 1 << 0,
	SCOPE_PROCESS = 1 << 1,
	SCOPE_GROUP = 1 << 2,
};

SYSCALL(pidfd_open)
{
	SCOPED(file) struct file *f = NULL;
	unsigned flags = ARG_UINT(1);

	if (ARG_INT(0) <= 0 || (flags & ~(unsigned)(ABI_PIDFD_NONBLOCK | ABI_PIDFD_THREAD)))
		return -EINVAL;
	TASK_ARG(target, ARG_INT(0));

	if (!(flags & ABI_PIDFD_THREAD) && target != target->process->leader)
		return -EINVAL;
	TRY(pidfd_create(target->pid, flags, &f));
	return file_out(t, f, true);
}

SYSCALL(pidfd_getfd)
{
	SCOPED(file) struct file *taken = NULL;
	const struct task *target;

	if (ARG_UINT(2))
		return -EINVAL;
	FILE_ARG(f, ARG_INT(0));

	if (!pidfd_pid(f))
		return -EBADF;
	target = pidfd_pid(f)->task;
	if (target && !task_may_inspect(t, target, false))
		return -EPERM;
	if (!target || !target->files)
		return -ESRCH;
	TRY(fd_lookup_any(target->files, ARG_INT(1), &taken));
	return file_out(t, taken, true);
}

/* With `own_info` the sender wrote the siginfo. */
static int send_in_scope(struct task *t, struct pid *pid, unsigned scope,
			 const struct abi_siginfo *info, bool own_info)
{
	struct task *target = pid->task;

	if (scope == SCOPE_GROUP && pid->group)
		return signal_check(t, t, info->signo) ?: signal_group(pid->group, info, t);
	if (scope == SCOPE_GROUP || !target)
		return -ESRCH;
	TRY(signal_check(t, target, info->signo));
	if (own_info)
		return signal_queue(target->process, scope == SCOPE_THREAD ? target : NULL, info,
				    t);
	return scope == SCOPE_THREAD ? signal_task(target, info, t)
				     : signal_process(target->process, info, t);
}

static int own_info_in(struct task *t, gptr src, bool to_self, struct abi_siginfo *info)
{
	int signal = info->signo;

	TRY(copy_in(t, info, src, ABI_SIGINFO_USED));
	if (info->signo != signal)
		return -EINVAL;
	return siginfo_is_forged(info) && !to_self ? -EPERM : 0;
}

SYSCALL(pidfd_send_signal)
{
	struct abi_siginfo info = { .signo = ARG_INT(1) };
	unsigned scope = ARG_UINT(3);
	struct pid *pid;

	if (scope > SCOPE_GROUP || (scope & (scope - 1)))
		return -EINVAL;
	FILE_ARG(f, ARG_INT(0));

	pid = pidfd_pid(f) ?: procfs_directory_pid(f);
	if (!pid)
		return -EBADF;
	if (!task_sees(t, pid))
		return -EINVAL;
	if (!scope)
		scope = f->flags & ABI_PIDFD_THREAD ? SCOPE_THREAD : SCOPE_PROCESS;
	info.code = scope == SCOPE_THREAD ? SI_TKILL : SI_USER;
	if (ARG_ULONG(2))
		TRY(own_info_in(t, ARG_PTR(2), pid == t->pid && scope != SCOPE_GROUP, &info));
	return send_in_scope(t, pid, scope, &info, ARG_ULONG(2));
}

static int enter_namespaces_of(struct task *t, const struct task *target, uint64_t flags)
{
	struct any_ns list[NS_KINDS];
	size_t count = 0;

	if (!flags || (flags & ~(uint64_t)CLONE_NEW_ANY))
		return -EINVAL;
	if (!target || !target->ns)
		return -ESRCH;
	if (!task_may_inspect(t, target, false))
		return -EPERM;
	for (enum ns_kind kind = 0; kind < NS_KINDS; kind++)
		if (flags & ns_kind_flag(kind))
			list[count++] = task_ns(target, kind);
	return task_enter_namespaces(t, list, count);
}

SYSCALL(setns)
{
	FILE_ARG(f, ARG_INT(0));
	const struct any_ns ns = nsfs_namespace(f);

	if (pidfd_pid(f))
		return enter_namespaces_of(t, pidfd_pid(f)->task, ARG_UINT(1));
	if (!ns.object || (ARG_UINT(1) && ARG_UINT(1) != ns_kind_flag(ns.kind)))
		return -EINVAL;
	return task_enter_namespaces(t, &ns, 1);
}

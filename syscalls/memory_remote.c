/* Calls on the memory of another process. */
#include "sentry/kernel/copy.h"
#include "sentry/kernel/memory.h"
#include "sentry/kernel/pidfd.h"
#include "sentry/kernel/task.h"
#include "syscalls/path.h"

static int open_memory(struct task *t, struct task *target, bool fs_ids, struct mm **ret)
{
	if (!target || !target->mm)
		return -ESRCH;
	if (target->mm != t->mm && !task_may_inspect(t, target, fs_ids))
		return fs_ids ? -EACCES : -EPERM;
	*ret = mm_get(target->mm);
	return 0;
}

static long transfer(struct task *t, const struct sys_args *args, bool write)
{
	SCOPED(guest_io) struct guest_io local = { 0 };
	SCOPED(guest_io) struct guest_io remote = { 0 };
	SCOPED(mm) struct mm *mm = NULL;

	if (ARG_ULONG(5))
		return -EINVAL;
	TRY(guest_io_import(&local, t, ARG_PTR(1), ARG_ULONG(2)));
	if (!local.left)
		return 0;
	TRY(guest_io_import(&remote, t, ARG_PTR(3), ARG_ULONG(4)));
	if (!remote.left)
		return 0;

	SCOPED(task) struct task *target = task_find(task_pid_ns(t), ARG_INT(0));

	TRY(open_memory(t, target, false, &mm));
	return memory_transfer(&local, mm, &remote, write);
}

SYSCALL(process_vm_readv)
{
	return transfer(t, args, false);
}

SYSCALL(process_vm_writev)
{
	return transfer(t, args, true);
}

/* A reference to the leader of the process that a pidfd names. */
static int leader_in(struct task *t, int fd, struct task **ret)
{
	FILE_ARG(f, fd);

	const struct pid *pid = pidfd_pid(f);

	if (!pid)
		return -EBADF;
	if (!pid->task || pid->task->process->pid != pid)
		return -ESRCH;
	*ret = task_get(pid->task);
	return 0;
}

SYSCALL(process_madvise)
{
	SCOPED(guest_io) struct guest_io ranges = { 0 };
	SCOPED(task) struct task *target = NULL;
	SCOPED(mm) struct mm *mm = NULL;
	int advice = ARG_INT(3), error = 0;

	if (ARG_UINT(4))
		return -EINVAL;
	TRY(guest_io_import(&ranges, t, ARG_PTR(1), ARG_ULONG(2)));
	TRY(leader_in(t, ARG_INT(0), &target));
	if (advice != MADV_COLD && advice != MADV_PAGEOUT && advice != MADV_WILLNEED)
		return -EINVAL;
	TRY(open_memory(t, target, true, &mm));
	if (mm != t->mm && !cred_capable(t->cred, CAP_SYS_NICE))
		return -EPERM;
	while (ranges.left && !error) {
		struct abi_iovec range = guest_io_piece(&ranges);

		error = mm_check_hint(mm, range.base.addr, range.len, advice);
		guest_io_advance(&ranges, error ? 0 : range.len);
	}
	return (long)ranges.done ?: error;
}

SYSCALL(process_mrelease)
{
	SCOPED(task) struct task *leader = NULL;

	if (ARG_UINT(1))
		return -EINVAL;
	TRY(leader_in(t, ARG_INT(0), &leader));
	if (!leader->process->live_count)
		return -ESRCH;
	/* The stub of a process that is being killed goes at once, and its memory with it. */
	return leader->process->exiting ? 0 : -EINVAL;
}

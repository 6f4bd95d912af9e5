/* System V shared memory. */
#include "sentry/kernel/shm.h"

#include <sys/shm.h>

#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/clock.h"
#include "syscalls/syscall.h"

SYSCALL(shmget)
{
	return ipc_get(t, &shm_kind, ARG_INT(0), ARG_ULONG(1), ARG_INT(2));
}

SYSCALL(shmat)
{
	return shm_attach(t, ARG_INT(0), ARG_ULONG(1), ARG_INT(2));
}

SYSCALL(shmdt)
{
	return shm_detach(t, ARG_ULONG(0));
}

static int report_totals(struct task *t, int command, gptr dst)
{
	static const struct abi_shm_limits limits = { SHM_MAX_SIZE, 1, SHM_MAX_SEGMENTS,
						      SHM_MAX_SEGMENTS, SHM_MAX_SIZE };
	struct abi_shm_usage usage = shm_usage(t);
	int highest = ipc_highest_index(ipc_table_of(t->ns->ipc, &shm_kind));

	TRY(command == SHM_INFO ? COPY_OUT(t, dst, &usage) : COPY_OUT(t, dst, &limits));
	return highest;
}

static int report_segment(struct task *t, int id, int command, gptr dst)
{
	SCOPED(ipc_object) struct ipc_object *o = NULL;

	TRY(ipc_find_for_stat(t, &shm_kind, id, command, command == SHM_STAT_ANY, &o));

	struct abi_shmid_ds ds = shm_describe(t, o, clock_monotonic());

	TRY(COPY_OUT(t, dst, &ds));
	return command == IPC_STAT ? 0 : o->id;
}

static int administer(struct task *t, int id, int command, gptr src)
{
	SCOPED(ipc_object) struct ipc_object *o = NULL;
	struct abi_shmid_ds ds;

	if (command == IPC_SET)
		TRY(COPY_IN(t, &ds, src));
	TRY(ipc_find(t, &shm_kind, id, &o));
	if (command == SHM_LOCK || command == SHM_UNLOCK)
		return shm_set_locked(t, o, command == SHM_LOCK);
	TRY(ipc_check_owner(t, o));
	if (command == IPC_SET)
		return ipc_set_perm(t, o, &ds.perm);
	shm_remove(o);
	return 0;
}

SYSCALL(shmctl)
{
	int id = ARG_INT(0), command = ARG_INT(1);

	if (id < 0)
		return -EINVAL;
	switch (command) {
	case IPC_INFO:
	case SHM_INFO:
		return report_totals(t, command, ARG_PTR(2));
	case IPC_STAT:
	case SHM_STAT:
	case SHM_STAT_ANY:
		return report_segment(t, id, command, ARG_PTR(2));
	case IPC_SET:
	case IPC_RMID:
	case SHM_LOCK:
	case SHM_UNLOCK:
		return administer(t, id, command, ARG_PTR(2));
	default:
		return -EINVAL;
	}
}

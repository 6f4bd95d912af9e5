#include "sentry/kernel/seccomp.h"
#include "sentry/kernel/copy.h"
#include "syscalls/syscall.h"

static int check_action(struct task *t, gptr address)
{
	uint32_t action;

	TRY(COPY_IN(t, &action, address));
	switch (action) {
	case SECCOMP_RET_KILL_PROCESS:
	case SECCOMP_RET_KILL_THREAD:
	case SECCOMP_RET_TRAP:
	case SECCOMP_RET_ERRNO:
	case SECCOMP_RET_USER_NOTIF:
	case SECCOMP_RET_TRACE:
	case SECCOMP_RET_LOG:
	case SECCOMP_RET_ALLOW:
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

SYSCALL(seccomp)
{
	static const struct seccomp_notif_sizes sizes = { sizeof(struct seccomp_notif),
							  sizeof(struct seccomp_notif_resp),
							  sizeof(struct seccomp_data) };
	unsigned flags = ARG_UINT(1);

	switch (ARG_UINT(0)) {
	case SECCOMP_SET_MODE_STRICT:
		return flags || ARG_ULONG(2) ? -EINVAL : seccomp_set_strict(t);
	case SECCOMP_SET_MODE_FILTER:
		return seccomp_set_filter(t, flags, ARG_PTR(2));
	case SECCOMP_GET_ACTION_AVAIL:
		return flags ? -EINVAL : check_action(t, ARG_PTR(2));
	case SECCOMP_GET_NOTIF_SIZES:
		return flags ? -EINVAL : COPY_OUT(t, ARG_PTR(2), &sizes);
	default:
		return -EINVAL;
	}
}

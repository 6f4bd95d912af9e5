/* Waiting for children, and what they and the caller have used. */
#include <sys/wait.h>

#include "sentry/kernel/pidfd.h"
#include "sentry/kernel/wait.h"
#include "sentry/sync/clock.h"
#include "syscalls/path.h"
#include "syscalls/process.h"

#define WAIT_COMMON_OPTIONS (WNOHANG | WSTOPPED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL)

enum {
	ABI_P_PIDFD = 3
};

static int rusage_out(struct task *t, gptr dst, const struct usage *usage)
{
	const struct abi_rusage rusage = {
		.user_time = timeval_from_ns(usage->user_time),
		.system_time = timeval_from_ns(usage->system_time),
		.peak_resident_kib = (int64_t)(usage->peak_resident / KIB(1)),
		.minor_faults = (int64_t)usage->minor_faults,
		.major_faults = (int64_t)usage->major_faults,
		.voluntary_switches = (int64_t)usage->voluntary_switches,
		.forced_switches = (int64_t)usage->forced_switches,
	};

	return COPY_OUT(t, dst, &rusage);
}

static void wait_request_drop(struct wait_request *request)
{
	pid_put(request->pid);
}

/* A group of 0 is the caller's own. */
static void aim(struct task *t, struct wait_request *request, enum wait_target target, pid_t nr)
{
	request->target = target;
	request->nr = nr;
	request->pid = pid_get(nr ? pid_find(task_pid_ns(t), nr) : t->process->group->pid);
}

SYSCALL(wait4)
{
	SCOPED(wait_request)
	struct wait_request request = { .options = ARG_UINT(2) | WEXITED, !!ARG_ULONG(3) };
	struct wait_report report;
	pid_t nr = ARG_INT(0);

	if (ARG_UINT(2) & ~WAIT_COMMON_OPTIONS)
		return -EINVAL;
	if (nr == INT32_MIN)
		return -ESRCH;
	if (nr != -1)
		aim(t, &request, nr > 0 ? WAIT_FOR_PID : WAIT_FOR_GROUP, abs(nr));
	if (!TRY(wait_for_child(t, &request, &report)))
		return 0;
	TRY(COPY_OUT_OPTIONAL(t, ARG_PTR(1), &report.status));
	if (request.wants_usage)
		TRY(rusage_out(t, ARG_PTR(3), &report.usage));
	return report.info.child.pid;
}

static int aim_at_pidfd(struct task *t, struct wait_request *request, int fd)
{
	FILE_ARG(f, fd);

	request->target = WAIT_FOR_PID;
	request->pid = pid_get(pidfd_pid(f));
	if (f->flags & O_NONBLOCK)
		request->options |= WNOHANG;
	return request->pid ? 0 : -EBADF;
}

static int aim_by_type(struct task *t, struct wait_request *request, int type, int id)
{
	if (type == ABI_P_PIDFD && id >= 0)
		return aim_at_pidfd(t, request, id);
	if (type == P_PID && id > 0)
		aim(t, request, WAIT_FOR_PID, id);
	else if (type == P_PGID && id >= 0)
		aim(t, request, WAIT_FOR_GROUP, id);
	else if (type != P_ALL)
		return -EINVAL;
	return 0;
}

SYSCALL(waitid)
{
	unsigned options = ARG_UINT(3);
	SCOPED(wait_request) struct wait_request request = { .options = options, !!ARG_ULONG(4) };
	struct wait_report report = { 0 };

	if ((options & ~(WAIT_COMMON_OPTIONS | WEXITED | WNOWAIT)) ||
	    !(options & (WEXITED | WSTOPPED | WCONTINUED)))
		return -EINVAL;
	TRY(aim_by_type(t, &request, ARG_INT(0), ARG_INT(1)));
	if (!TRY(wait_for_child(t, &request, &report)) && !(options & WNOHANG))
		return -EAGAIN;
	if (report.info.signo && request.wants_usage)
		TRY(rusage_out(t, ARG_PTR(4), &report.usage));
	if (!ARG_ULONG(2))
		return 0;
	return copy_out(t, ARG_PTR(2), &report.info, offsetof(struct abi_siginfo, child.pad));
}

SYSCALL(getrusage)
{
	struct usage usage;

	if (ARG_INT(0) == RUSAGE_SELF)
		process_own_usage(t->process, &usage);
	else if (ARG_INT(0) == RUSAGE_THREAD)
		task_usage(t, &usage);
	else if (ARG_INT(0) == RUSAGE_CHILDREN)
		process_children_usage(t->process, &usage);
	else
		return -EINVAL;
	return rusage_out(t, ARG_PTR(1), &usage);
}

SYSCALL(times)
{
	struct usage own, children;
	struct abi_tms tms;

	process_usage(t->process, &own);
	process_children_usage(t->process, &children);
	tms = (struct abi_tms){ own.user_time / NS_PER_TICK, own.system_time / NS_PER_TICK,
				children.user_time / NS_PER_TICK,
				children.system_time / NS_PER_TICK };
	TRY(COPY_OUT_OPTIONAL(t, ARG_PTR(0), &tms));
	return clock_monotonic() / NS_PER_TICK;
}

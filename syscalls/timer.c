/* Interval timers, POSIX timers and timerfd. */
#include <sys/time.h>
#include <sys/timerfd.h>

#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/kernel/timer_calls.h"
#include "sentry/kernel/timerfd.h"
#include "syscalls/path.h"

static int itimerspec_in(struct task *t, gptr src, struct timer_setting *ret)
{
	struct abi_itimerspec spec;

	TRY(COPY_IN(t, &spec, src));
	if (!timespec_valid(spec.value) || !timespec_valid(spec.interval))
		return -EINVAL;
	*ret = (struct timer_setting){ timespec_to_ns(spec.value), timespec_to_ns(spec.interval) };
	return 0;
}

static int itimerspec_out(struct task *t, gptr dst, struct timer_setting setting)
{
	struct abi_itimerspec spec = { .interval = timespec_from_ns(setting.interval),
				       .value = timespec_from_ns(setting.value) };

	return COPY_OUT(t, dst, &spec);
}

static int itimerval_in(struct task *t, gptr src, struct timer_setting *ret)
{
	TRY(timeval_in(t, gptr_add(src, offsetof(struct abi_itimerval, value)), &ret->value));
	return timeval_in(t, src, &ret->interval);
}

/* A timer that is still to expire never shows as disarmed. */
static int itimerval_out(struct task *t, gptr dst, struct timer_setting setting)
{
	struct abi_itimerval val = {
		.interval = timeval_from_ns(setting.interval),
		.value = timeval_from_ns(setting.value ? MAX(setting.value, NS_PER_US) : 0),
	};

	return COPY_OUT(t, dst, &val);
}

SYSCALL(getitimer)
{
	struct timer_setting old;

	TRY(itimer_exchange(t->process, ARG_INT(0), NULL, &old));
	return itimerval_out(t, ARG_PTR(1), old);
}

SYSCALL(setitimer)
{
	struct timer_setting setting = { 0 }, old;

	if (ARG_ULONG(1))
		TRY(itimerval_in(t, ARG_PTR(1), &setting));
	TRY(itimer_exchange(t->process, ARG_INT(0), &setting, &old));
	return ARG_ULONG(2) ? itimerval_out(t, ARG_PTR(2), old) : 0;
}

SYSCALL(alarm)
{
	struct timer_setting setting = { .value = ARG_UINT(0) * NS_PER_SEC }, old;

	TRY(itimer_exchange(t->process, ITIMER_REAL, &setting, &old));
	if (!old.value)
		return 0;
	return (unsigned)MAX(time_add(old.value, NS_PER_SEC / 2) / NS_PER_SEC, 1);
}

SYSCALL(timer_create)
{
	SCOPED(timebase) struct timebase clock = { 0 };
	struct abi_sigevent event;

	if (ARG_ULONG(1))
		TRY(COPY_IN(t, &event, ARG_PTR(1)));
	TRY(timebase_lookup_waitable(t, ARG_INT(0), &clock));

	int id = TRY(posix_timer_create(t, &clock, ARG_ULONG(1) ? &event : NULL));
	int result = COPY_OUT(t, ARG_PTR(2), &id);

	if (result < 0)
		IGNORE(posix_timer_delete(t->process, id));
	return result;
}

SYSCALL(timer_settime)
{
	struct timer_setting setting, old;

	if (!ARG_ULONG(2))
		return -EINVAL;
	TRY(itimerspec_in(t, ARG_PTR(2), &setting));
	TRY(posix_timer_exchange(t->process, ARG_INT(0), &setting, ARG_INT(1) & TIMER_ABSTIME,
				 &old));
	return ARG_ULONG(3) ? itimerspec_out(t, ARG_PTR(3), old) : 0;
}

SYSCALL(timer_gettime)
{
	struct timer_setting old;

	TRY(posix_timer_exchange(t->process, ARG_INT(0), NULL, false, &old));
	return itimerspec_out(t, ARG_PTR(1), old);
}

SYSCALL(timer_getoverrun)
{
	return posix_timer_overrun(t->process, ARG_INT(0));
}

SYSCALL(timer_delete)
{
	return posix_timer_delete(t->process, ARG_INT(0));
}

static int timerfd_clock(const struct task *t, int id)
{
	switch (id) {
	case CLOCK_REALTIME:
	case CLOCK_MONOTONIC:
	case CLOCK_BOOTTIME:
		return id;
	case CLOCK_REALTIME_ALARM:
		return cred_capable(t->cred, CAP_WAKE_ALARM) ? CLOCK_REALTIME : -EPERM;
	case CLOCK_BOOTTIME_ALARM:
		return cred_capable(t->cred, CAP_WAKE_ALARM) ? CLOCK_BOOTTIME : -EPERM;
	default:
		return -EINVAL;
	}
}

SYSCALL(timerfd_create)
{
	SCOPED(file) struct file *f = NULL;
	unsigned flags = ARG_UINT(1);

	if (flags & ~(TFD_CLOEXEC | TFD_NONBLOCK))
		return -EINVAL;
	TRY(timerfd_open(TRY(timerfd_clock(t, ARG_INT(0))), flags & TFD_NONBLOCK, &f));
	return file_out(t, f, flags & TFD_CLOEXEC);
}

SYSCALL(timerfd_settime)
{
	struct timer_setting setting, old;

	TRY(itimerspec_in(t, ARG_PTR(2), &setting));
	if (ARG_INT(1) & ~(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET))
		return -EINVAL;
	FILE_ARG(f, ARG_INT(0));
	TRY(timerfd_exchange(f, &setting, ARG_INT(1), &old));
	return ARG_ULONG(3) ? itimerspec_out(t, ARG_PTR(3), old) : 0;
}

SYSCALL(timerfd_gettime)
{
	struct timer_setting old;

	FILE_ARG(f, ARG_INT(0));
	TRY(timerfd_exchange(f, NULL, 0, &old));
	return itimerspec_out(t, ARG_PTR(1), old);
}

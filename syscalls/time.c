/* Reading clocks and sleeping on them. The time of day is the host's, which no guest may set. */
#include <sys/timex.h>
#include <time.h>

#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/kernel/ticker.h"
#include "sentry/sync/clock.h"
#include "syscalls/syscall.h"

enum {
	ADJ_ADJTIME = 0x8000,
	NTP_PHASE_LIMIT = 16000000,
	NTP_FREQUENCY_LIMIT = 500 << 16,
	NTP_TIME_CONSTANT = 2,
};

SYSCALL(time)
{
	int64_t seconds = clock_realtime() / NS_PER_SEC;

	if (ARG_ULONG(0))
		TRY(COPY_OUT(t, ARG_PTR(0), &seconds));
	return seconds;
}

SYSCALL(gettimeofday)
{
	static const struct abi_timezone utc;

	if (ARG_ULONG(0))
		TRY(timeval_out(t, ARG_PTR(0), clock_realtime()));
	return ARG_ULONG(1) ? COPY_OUT(t, ARG_PTR(1), &utc) : 0;
}

SYSCALL(clock_gettime)
{
	SCOPED(timebase) struct timebase clock = { 0 };
	int64_t now;

	TRY(timebase_lookup(t, ARG_INT(0), &clock));
	TRY(timebase_now(&clock, &now));
	return timespec_out(t, ARG_PTR(1), now);
}

SYSCALL(clock_getres)
{
	SCOPED(timebase) struct timebase clock = { 0 };

	TRY(timebase_lookup(t, ARG_INT(0), &clock));
	return ARG_ULONG(1) ? timespec_out(t, ARG_PTR(1), timebase_resolution(&clock)) : 0;
}

/* What Linux reports of a clock that nothing disciplines. */
static int read_timex(struct task *t, gptr address)
{
	struct abi_timex x;

	TRY(COPY_IN(t, &x, address));
	if ((x.modes & ADJ_ADJTIME) && !(x.modes & ADJ_OFFSET))
		return -EINVAL;
	if (x.modes && (x.modes & (ADJ_SETOFFSET | ADJ_OFFSET_SS_READ)) != ADJ_OFFSET_SS_READ)
		return -EPERM;
	x = (struct abi_timex){
		.modes = x.modes,
		.maxerror = NTP_PHASE_LIMIT,
		.esterror = NTP_PHASE_LIMIT,
		.status = STA_UNSYNC,
		.constant = NTP_TIME_CONSTANT,
		.precision = 1,
		.tolerance = NTP_FREQUENCY_LIMIT,
		.time = timeval_from_ns(clock_realtime()),
		.tick = NS_PER_TICK / NS_PER_US,
		.tai = (int32_t)((wall_now(CLOCK_TAI) - clock_realtime() + NS_PER_SEC / 2) /
				 NS_PER_SEC),
	};
	TRY(COPY_OUT(t, address, &x));
	return TIME_ERROR;
}

SYSCALL(adjtimex)
{
	return read_timex(t, ARG_PTR(0));
}

SYSCALL(clock_adjtime)
{
	SCOPED(timebase) struct timebase clock = { 0 };
	struct abi_timex unused;

	if (ARG_INT(0) == CLOCK_REALTIME)
		return read_timex(t, ARG_PTR(1));
	TRY(COPY_IN(t, &unused, ARG_PTR(1)));
	TRY(timebase_lookup(t, ARG_INT(0), &clock));
	return -EOPNOTSUPP;
}

SYSCALL(settimeofday)
{
	struct abi_timezone zone;
	int64_t time;

	if (ARG_ULONG(0))
		TRY(timeval_in(t, ARG_PTR(0), &time));
	if (ARG_ULONG(1))
		TRY(COPY_IN(t, &zone, ARG_PTR(1)));
	return -EPERM;
}

SYSCALL(clock_settime)
{
	SCOPED(timebase) struct timebase clock = { 0 };
	int64_t time;

	if (ARG_INT(0) > CLOCK_REALTIME)
		return -EINVAL;
	TRY(timespec_in(t, ARG_PTR(1), &time));
	TRY(timebase_lookup(t, ARG_INT(0), &clock));
	return -EPERM;
}

static int sleep_on_wall(int clock, int64_t end)
{
	while (wall_now(clock) < end)
		if (sleep_interruptible(wall_to_monotonic(clock, end)) == -ERESTARTSYS)
			return -ERESTARTSYS;
	return 0;
}

struct cpu_sleep {
	struct ticker ticker;
	struct sleeper *sleeper; /* NULL once it is over */
};

static void cpu_sleep_expire(struct ticker *k)
{
	sleeper_wake(MOVE(CONTAINER_OF(k, struct cpu_sleep, ticker)->sleeper));
}

static void cpu_sleep_drop(struct cpu_sleep *sleep)
{
	ticker_drop(&sleep->ticker);
}

static int sleep_on_cpu(const struct timebase *clock, int64_t now, int64_t end)
{
	SCOPED(cpu_sleep)
	struct cpu_sleep sleep = {
		.ticker = { { clock->id, pid_get(clock->pid) }, cpu_sleep_expire },
		.sleeper = sleeper_current(),
	};

	if (end <= now)
		return 0;
	TRY(ticker_set(&sleep.ticker, now, (struct timer_setting){ .value = end }, true));
	while (sleep.sleeper)
		TRY(sleep_interruptible(FOREVER));
	return 0;
}

static int sleep_until(const struct timebase *clock, int64_t now, int64_t end)
{
	return clock->pid ? sleep_on_cpu(clock, now, end) : sleep_on_wall(clock->id, end);
}

/* A restarted call sleeps until the same time on its clock. */
static int sleep_for(struct task *t, const struct timebase *clock, int64_t duration, gptr remaining)
{
	int64_t now;

	TRY(timebase_now(clock, &now));
	if (!t->restart.has_deadline)
		t->restart = (struct restart){ true, time_add(now, duration) };

	int64_t end = t->restart.deadline;
	int result = sleep_until(clock, now, end);

	if (result != -ERESTARTSYS)
		return result;
	TRY(timebase_now(clock, &now));
	if (now >= end)
		return 0;
	if (remaining.addr)
		TRY(timespec_out(t, remaining, end - now));
	return -ERESTART_RESTARTBLOCK;
}

SYSCALL(nanosleep)
{
	static const struct timebase monotonic = { CLOCK_MONOTONIC };
	int64_t duration;

	TRY(timespec_in(t, ARG_PTR(0), &duration));
	return sleep_for(t, &monotonic, duration, ARG_PTR(1));
}

SYSCALL(clock_nanosleep)
{
	SCOPED(timebase) struct timebase clock = { 0 };
	int64_t time, now;

	if (ARG_INT(0) == CLOCK_THREAD_CPUTIME_ID)
		return -EOPNOTSUPP;
	TRY(timebase_lookup_waitable(t, ARG_INT(0), &clock));
	TRY(timespec_in(t, ARG_PTR(2), &time));
	if (clock.pid == t->pid && (clock.id & CPUCLOCK_THREAD))
		return -EINVAL;
	if (!(ARG_INT(1) & TIMER_ABSTIME)) {
		if (!clock.pid)
			clock.id = CLOCK_MONOTONIC;
		return sleep_for(t, &clock, time, ARG_PTR(3));
	}
	TRY(timebase_now(&clock, &now));

	int result = sleep_until(&clock, now, time);

	return result == -ERESTARTSYS ? -ERESTARTNOHAND : result;
}

#include "sentry/kernel/timebase.h"

#include <time.h>

#include "sentry/kernel/task.h"
#include "sentry/sync/clock.h"

static struct task *cpu_clock_owner(struct task *t, pid_t nr, bool thread)
{
	struct pid *pid = nr ? pid_find(task_pid_ns(t), nr) : t->pid;
	struct task *owner = pid ? pid->task : NULL;

	if (!owner)
		return NULL;
	if (thread)
		return owner->process == t->process ? owner : NULL;
	return owner == t || owner == owner->process->leader ? owner->process->leader : NULL;
}

static int lookup_cpu_clock(struct task *t, pid_t nr, int bits, struct timebase *ret)
{
	struct task *owner = cpu_clock_owner(t, nr, bits & CPUCLOCK_THREAD);

	if (!owner || (bits & CPUCLOCK_KIND_MASK) > CPUCLOCK_SCHED)
		return -EINVAL;
	*ret = (struct timebase){ bits, pid_get(owner->pid) };
	return 0;
}

int timebase_lookup(struct task *t, int id, struct timebase *ret)
{
	int64_t resolution;

	if (id == CLOCK_PROCESS_CPUTIME_ID)
		return lookup_cpu_clock(t, 0, CPUCLOCK_SCHED, ret);
	if (id == CLOCK_THREAD_CPUTIME_ID)
		return lookup_cpu_clock(t, 0, CPUCLOCK_SCHED | CPUCLOCK_THREAD, ret);
	if (id < 0)
		return lookup_cpu_clock(t, ~(id >> CPUCLOCK_ID_SHIFT),
					id & (CPUCLOCK_KIND_MASK | CPUCLOCK_THREAD), ret);
	if (!clock_resolution(id, &resolution))
		return -EINVAL;
	*ret = (struct timebase){ .id = id };
	return 0;
}

int timebase_lookup_waitable(struct task *t, int id, struct timebase *ret)
{
	switch (id) {
	case CLOCK_MONOTONIC_RAW:
	case CLOCK_REALTIME_COARSE:
	case CLOCK_MONOTONIC_COARSE:
	case CLOCK_REALTIME_ALARM: /* as on a machine with no real-time clock to wake it */
	case CLOCK_BOOTTIME_ALARM:
		return -EOPNOTSUPP;
	default:
		return timebase_lookup(t, id, ret);
	}
}

void timebase_drop(struct timebase *clock)
{
	pid_put(MOVE(clock->pid));
}

static int64_t cpu_time(struct task *owner, int bits)
{
	struct usage usage;

	if (bits & CPUCLOCK_THREAD)
		return task_cpu_time(owner);
	if (bits != CPUCLOCK_VIRT)
		return process_cpu_time(owner->process);
	process_usage(owner->process, &usage);
	return usage.user_time;
}

int timebase_now(const struct timebase *clock, int64_t *ret)
{
	if (!clock->pid) {
		*ret = wall_now(clock->id);
		return 0;
	}
	if (!clock->pid->task)
		return -EINVAL;

	SCOPED(task) struct task *owner = task_get(clock->pid->task);

	*ret = cpu_time(owner, clock->id);
	return 0;
}

int64_t timebase_resolution(const struct timebase *clock)
{
	int64_t resolution;

	if (clock->pid)
		return (clock->id & CPUCLOCK_KIND_MASK) == CPUCLOCK_SCHED ? 1 : NS_PER_MS;
	BUG_ON(!clock_resolution(clock->id, &resolution));
	return resolution;
}

int64_t wall_now(int id)
{
	int64_t now;

	BUG_ON(!clock_read(id, &now));
	return now;
}

int64_t wall_to_monotonic(int id, int64_t time)
{
	if (id == CLOCK_MONOTONIC || time == FOREVER)
		return time;
	return deadline_after(time - wall_now(id));
}

/* Tickers, and a process's timers, in a snapshot. */
#include <limits.h>

#include "sentry/kernel/objects_private.h"
#include "sentry/kernel/ticker_object.h"
#include "sentry/kernel/timers.h"
#include "sentry/kernel/timers_private.h"
#include "sentry/sync/clock.h"

static const struct field ticker_fields[] = {
	FIELD_IN(struct ticker, expiry, 0, FOREVER),
	FIELD_IN(struct ticker, interval, 0, FOREVER),
	FIELD_IN(struct ticker, seen, 0, FOREVER),
	FIELD(struct ticker, relative),
	{ 0 },
};

void save_ticker(struct saver *s, const struct ticker *k)
{
	save_ref(s, &pid_object, k->clock.pid);
	save_int(s, k->clock.id);
	save_fields(s, k, ticker_fields);
	save_uint(s, k->timer.armed || k->watch);
}

static bool is_clock(int id, const struct pid *pid)
{
	int64_t resolution;

	return pid ? id <= (CPUCLOCK_SCHED | CPUCLOCK_THREAD) &&
			       (id & CPUCLOCK_KIND_MASK) <= CPUCLOCK_SCHED
		   : clock_resolution(id, &resolution);
}

int load_ticker(struct loader *l, struct ticker *k)
{
	struct pid *pid = load_optional(l, &pid_object);
	int id = (int)load_int(l, 0, CLOCK_TAI);

	TRY(load_require(l, is_clock(id, pid), "a timer has no clock"));
	ticker_drop(k);
	k->clock = (struct timebase){ id, pid_get(pid) };
	load_fields(l, k, ticker_fields);
	bool runs = load_bool(l) && k->expiry;

	TRY(load_status(l));
	if (runs && ticker_start(k) < 0)
		k->expiry = 0;
	return 0;
}

static void save_timer(struct saver *s, const struct signal_timer *timer)
{
	save_ticker(s, &timer->ticker);
	save_int(s, timer->overrun);
	save_uint(s, timer->entry.queue != NULL);
}

void save_timers(struct saver *s, const struct process *p)
{
	save_uint(s, p->timers != NULL);
	if (!p->timers)
		return;
	save_int(s, p->timers->next_id);
	for (int i = 0; i < ITIMERS; i++)
		save_timer(s, &p->timers->itimers[i]);
	for (struct signal_timer *timer = NULL; (timer = posix_timer_next(p, timer));) {
		save_uint(s, true);
		save_int(s, timer->id);
		save_int(s, timer->notify);
		save_int(s, timer->entry.info.signo);
		save_uint(s, timer->entry.info.timer.value);
		save_ref(s, &pid_object, timer->thread);
		save_timer(s, timer);
	}
	save_uint(s, false);
}

static int load_timer(struct loader *l, struct signal_timer *timer)
{
	struct task *thread = timer->thread ? timer->thread->task : NULL;

	TRY(load_ticker(l, &timer->ticker));
	timer->overrun = (int)load_int(l, 0, INT_MAX);
	if (load_bool(l) && timer->notify != SIGEV_NONE && (thread || !timer->thread))
		sigqueue_add_entry(thread ? &thread->signals : &timer->process->signals,
				   &timer->entry);
	return load_status(l);
}

static int load_posix_timer(struct loader *l, struct process *p)
{
	int id = (int)load_int(l, 0, INT_MAX);
	struct abi_sigevent event = { .notify = (int)load_int(l, 0, SIGEV_THREAD_ID) };

	event.signal = (int)load_int(l, INT_MIN, INT_MAX);
	event.value = load_uint(l, UINT64_MAX);
	struct pid *thread = load_optional(l, &pid_object);

	TRY(load_require(l,
			 event.notify != (SIGEV_THREAD | SIGEV_NONE) &&
				 (event.notify == SIGEV_NONE || signal_valid(event.signal)) &&
				 (!thread || !thread->task || thread->task->process == p),
			 "a timer is malformed"));
	struct signal_timer *timer = posix_timer_add(p->leader, id, &event, thread);

	return timer ? load_timer(l, timer) : -EAGAIN;
}

int load_timers(struct loader *l, struct process *p)
{
	struct cpu_watch *watch;

	if (!load_bool(l))
		return load_status(l);
	TRY(timers_cpu_watch(p, &watch));
	p->timers->next_id = (int)load_int(l, 0, INT_MAX);
	for (int i = 0; i < ITIMERS; i++)
		TRY(load_timer(l, &p->timers->itimers[i]));
	while (load_bool(l))
		TRY(load_posix_timer(l, p));
	return load_status(l);
}

#include "sentry/kernel/timers.h"

#include <limits.h>
#include <sys/time.h>
#include <time.h>

#include "sentry/kernel/task.h"
#include "sentry/kernel/timer_calls.h"
#include "sentry/kernel/timers_private.h"
#include "sentry/sync/heap.h"

/* A periodic timer whose signal nobody takes runs no more often than this. */
#define IGNORED_PAUSE (4 * NS_PER_MS)

static int compare_ids(const struct signal_timer *a, const struct signal_timer *b)
{
	return COMPARE(a->id, b->id);
}

RB_DEFINE(posix_timers, signal_timer, link, compare_ids)

static void signal_timer_expire(struct ticker *k)
{
	struct signal_timer *timer = CONTAINER_OF(k, struct signal_timer, ticker);
	struct task *thread = timer->thread ? timer->thread->task : NULL;

	if (timer->notify == SIGEV_NONE || (timer->thread && !thread))
		return;
	if (signal_send_entry(timer->process, thread, &timer->entry) == SIGNAL_DROPPED)
		ticker_continue(k, IGNORED_PAUSE);
}

static void signal_timer_taken(struct sigentry *entry, struct abi_siginfo *info)
{
	struct signal_timer *timer = CONTAINER_OF(entry, struct signal_timer, entry);
	uint64_t skipped = ticker_continue(&timer->ticker, info ? 0 : IGNORED_PAUSE);

	if (!info || info->code != SI_TIMER)
		return;
	timer->overrun = (int)MIN(skipped, INT_MAX);
	info->timer.overrun = timer->overrun;
}

static void signal_timer_init(struct signal_timer *timer, struct process *p, struct timebase clock,
			      struct abi_siginfo info)
{
	timer->process = p;
	timer->notify = SIGEV_SIGNAL;
	timer->ticker = (struct ticker){ .clock = clock, .expire = signal_timer_expire };
	timer->entry = (struct sigentry){ .info = info, .taken = signal_timer_taken };
}

static void signal_timer_end(struct signal_timer *timer)
{
	signal_cancel_entry(&timer->entry);
	ticker_drop(&timer->ticker);
	pid_put(timer->thread);
}

static int64_t limit_to_ns(uint64_t seconds)
{
	return seconds >= FOREVER / NS_PER_SEC ? FOREVER : (int64_t)seconds * NS_PER_SEC;
}

/* What has been used is not known here, so the watch is asked to look at once. */
static int watch_limit(struct process_timers *timers)
{
	int64_t mark = MAX(limit_to_ns(timers->watch.process->rlimits[RLIMIT_CPU].soft), 1);
	struct timer_setting setting = { .value = mark == FOREVER ? 0 : mark };

	return ticker_set(&timers->limit, mark, setting, true);
}

/* As in Linux, the soft limit moves on by a second each time that it is reached. */
static void limit_expire(struct ticker *k)
{
	struct process_timers *timers = CONTAINER_OF(k, struct process_timers, limit);
	struct process *p = timers->watch.process;
	struct abi_rlimit *limit = &p->rlimits[RLIMIT_CPU];

	if (k->seen >= limit_to_ns(limit->hard)) {
		signal_from_outside(p, SIGKILL);
		return;
	}
	signal_process_kernel(p, SIGXCPU);
	limit->soft++;
	IGNORE(watch_limit(timers));
}

static void itimer_init(struct process_timers *timers, int which, struct timebase clock, int signal)
{
	signal_timer_init(&timers->itimers[which], timers->watch.process, clock,
			  (struct abi_siginfo){ .signo = signal, .code = SI_KERNEL });
}

static int timers_need(struct process *p)
{
	if (p->timers)
		return 0;
	if (p->exiting || p->zombie)
		return -ESRCH;

	struct process_timers *timers = NEW(struct process_timers);

	if (!timers)
		return -ENOMEM;
	cpu_watch_init(&timers->watch, p);
	itimer_init(timers, ITIMER_REAL, (struct timebase){ CLOCK_MONOTONIC }, SIGALRM);
	itimer_init(timers, ITIMER_VIRTUAL, (struct timebase){ CPUCLOCK_VIRT, pid_get(p->pid) },
		    SIGVTALRM);
	itimer_init(timers, ITIMER_PROF, (struct timebase){ CPUCLOCK_PROF, pid_get(p->pid) },
		    SIGPROF);
	timers->limit.clock = (struct timebase){ CPUCLOCK_PROF, pid_get(p->pid) };
	timers->limit.expire = limit_expire;
	p->timers = timers;
	return 0;
}

int timers_cpu_watch(struct process *p, struct cpu_watch **ret)
{
	TRY(timers_need(p));
	*ret = &p->timers->watch;
	return 0;
}

int timers_limit_changed(struct process *p)
{
	if (!p->timers && limit_to_ns(p->rlimits[RLIMIT_CPU].soft) == FOREVER)
		return 0;
	TRY(timers_need(p));
	return watch_limit(p->timers);
}

void timers_resume(struct process *p)
{
	cpu_watch_resume(&p->timers->watch);
}

static void posix_timer_free(struct signal_timer *timer)
{
	struct process *p = timer->process;

	RB_REMOVE(posix_timers, &p->timers->posix, timer);
	signal_timer_end(timer);
	charge_drop(&timer->entry.charge);
	heap_free(timer);
}

void timers_exec(struct process *p)
{
	while (p->timers && !RB_EMPTY(&p->timers->posix))
		posix_timer_free(RB_ROOT(&p->timers->posix));
}

void timers_exit(struct process *p)
{
	if (!p->timers)
		return;
	timers_exec(p);
	for (int i = 0; i < ITIMERS; i++)
		signal_timer_end(&p->timers->itimers[i]);
	ticker_drop(&p->timers->limit);
	cpu_watch_end(&p->timers->watch);
	heap_free(MOVE(p->timers));
}

int itimer_exchange(struct process *p, int which, const struct timer_setting *setting,
		    struct timer_setting *old)
{
	int64_t now;

	if (which < 0 || which >= ITIMERS)
		return -EINVAL;
	if (!p->timers && (!setting || (!setting->value && !setting->interval))) {
		*old = (struct timer_setting){ 0 };
		return 0;
	}
	TRY(timers_need(p));

	struct ticker *k = &p->timers->itimers[which].ticker;

	TRY(timebase_now(&k->clock, &now));
	*old = ticker_get(k, now);
	if (!setting)
		return 0;
	if (which == ITIMER_REAL && !setting->value)
		return ticker_set(k, now, (struct timer_setting){ 0 }, false);
	return ticker_set(k, now, *setting, false);
}

static struct signal_timer *posix_timer_find(struct process *p, int id)
{
	struct signal_timer key = { .id = id };

	return p->timers ? RB_FIND(posix_timers, &p->timers->posix, &key) : NULL;
}

static int next_free_id(struct process *p)
{
	int id;

	do {
		id = p->timers->next_id;
		p->timers->next_id = (id + 1) & INT_MAX;
	} while (posix_timer_find(p, id));
	return id;
}

/* Gives the borrowed pid of the thread that the event names, if it names one. */
static int check_event(struct task *t, const struct abi_sigevent *event, struct pid **thread)
{
	*thread = NULL;
	if (event->notify == SIGEV_NONE)
		return 0;
	if (event->notify == SIGEV_THREAD_ID) {
		*thread = pid_find(task_pid_ns(t), event->tid);
		if (!*thread || !(*thread)->task || (*thread)->task->process != t->process)
			return -EINVAL;
	} else if (event->notify != SIGEV_SIGNAL && event->notify != SIGEV_THREAD) {
		return -EINVAL;
	}
	return signal_valid(event->signal) ? 0 : -EINVAL;
}

struct signal_timer *posix_timer_next(const struct process *p, struct signal_timer *timer)
{
	return timer ? RB_NEXT(posix_timers, &p->timers->posix, timer)
		     : RB_MIN(posix_timers, &p->timers->posix);
}

struct signal_timer *posix_timer_add(const struct task *maker, int id,
				     const struct abi_sigevent *event, struct pid *thread)
{
	struct process *p = maker->process;
	SCOPED(heap)
	struct signal_timer *timer = posix_timer_find(p, id) ? NULL : NEW(struct signal_timer);

	if (!timer)
		return NULL;
	signal_timer_init(timer, p, (struct timebase){ 0 },
			  (struct abi_siginfo){ .signo = event->signal,
						.code = SI_TIMER,
						.timer = { .id = id, .value = event->value } });
	if (signal_charge(&timer->entry, maker) < 0)
		return NULL;
	timer->id = id;
	timer->notify = event->notify;
	timer->thread = pid_get(thread);
	RB_INSERT(posix_timers, &p->timers->posix, timer);
	return MOVE(timer);
}

int posix_timer_create(struct task *t, struct timebase *clock, const struct abi_sigevent *event)
{
	struct process *p = t->process;
	struct pid *thread;

	if (!signal_has_room(t) || timers_need(p) < 0)
		return -EAGAIN;

	int id = next_free_id(p);
	struct abi_sigevent standard = { .value = id, .signal = SIGALRM, .notify = SIGEV_SIGNAL };

	event = event ?: &standard;
	TRY(check_event(t, event, &thread));

	struct signal_timer *timer = posix_timer_add(t, id, event, thread);

	if (!timer)
		return -EAGAIN;
	timer->ticker.clock = (struct timebase){ clock->id, MOVE(clock->pid) };
	return id;
}

int posix_timer_exchange(struct process *p, int id, const struct timer_setting *setting,
			 bool absolute, struct timer_setting *old)
{
	struct signal_timer *timer = posix_timer_find(p, id);
	int64_t now;

	if (!timer)
		return -EINVAL;
	if (timebase_now(&timer->ticker.clock, &now) < 0) {
		*old = (struct timer_setting){ 0 };
		return setting ? -ESRCH : 0;
	}
	timer = posix_timer_find(p, id);
	if (!timer)
		return -EINVAL;
	*old = ticker_get(&timer->ticker, now);
	if (!setting)
		return 0;
	signal_cancel_entry(&timer->entry);
	timer->overrun = 0;
	return ticker_set(&timer->ticker, now,
			  setting->value ? *setting : (struct timer_setting){ 0 }, absolute);
}

int posix_timer_overrun(struct process *p, int id)
{
	struct signal_timer *timer = posix_timer_find(p, id);

	return timer ? timer->overrun : -EINVAL;
}

int posix_timer_delete(struct process *p, int id)
{
	struct signal_timer *timer = posix_timer_find(p, id);

	if (!timer)
		return -EINVAL;
	posix_timer_free(timer);
	return 0;
}

static void describe(const struct signal_timer *timer, const struct pid_ns *ns, struct writer *w)
{
	static const char *const kinds[] = { "signal", "none", "thread" };
	const struct timebase *clock = &timer->ticker.clock;

	writer_printf(w, "ID: %d\nsignal: %d/%016lx\n", timer->id, timer->entry.info.signo,
		      timer->entry.info.timer.value);
	writer_printf(w, "notify: %s/%s.%d\n", kinds[timer->notify & ~SIGEV_THREAD_ID],
		      timer->thread ? "tid" : "pid",
		      pid_nr(timer->thread ?: timer->process->pid, ns));
	writer_printf(w, "ClockID: %d\n",
		      clock->pid ? clock->id - (1 << CPUCLOCK_ID_SHIFT) : clock->id);
}

void posix_timers_describe(struct process *p, const struct pid_ns *ns, struct writer *w)
{
	struct signal_timer *timer;

	if (p->timers)
		RB_FOREACH_REVERSE(timer, posix_timers, &p->timers->posix)
			describe(timer, ns, w);
}

#include "sentry/sync/wait.h"

#include "sentry/host/thread.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"
#include "sentry/sync/lock.h"

static _Thread_local struct sleeper self;
static _Atomic unsigned awake;

struct sleeper *sleeper_current(void)
{
	return &self;
}

void sleeper_enlist(void)
{
	self = (struct sleeper){ .counted = true };
	awake++;
}

void sleeper_retire(void)
{
	self.counted = false;
	awake--;
}

unsigned sleepers_awake(void)
{
	return atomic_load_explicit(&awake, memory_order_relaxed);
}

static void set_asleep(struct sleeper *s, bool asleep)
{
	if (s->counted && s->asleep != asleep)
		awake += asleep ? -1U : 1U;
	if (s->attends && s->asleep != asleep) {
		events_count_attendant(asleep);
		s->attends = asleep;
	}
	s->asleep = asleep;
}

static void wake_by(struct sleeper *s, void (*wake)(_Atomic uint32_t *word))
{
	atomic_store_explicit(&s->woken, true, memory_order_release);
	if (s->asleep)
		wake(&s->woken);
	set_asleep(s, false);
}

void sleeper_wake(struct sleeper *s)
{
	wake_by(s, kernel_wake_later);
}

static void sleep_on_host(int64_t deadline)
{
	set_asleep(&self, true);
	kernel_unlock_keeping_wakes();
	if (self.before_sleep)
		self.before_sleep(&self);
	kernel_send_wakes();
	while (!self.woken && host_futex_wait(&self.woken, false, clock_to_host(deadline)))
		continue;
	kernel_lock();
	set_asleep(&self, false);
}

int sleep_uninterruptible(int64_t deadline)
{
	if (!self.woken && (deadline == FOREVER || deadline > clock_monotonic()))
		sleep_on_host(deadline);
	if (!self.woken)
		return -ETIMEDOUT;
	atomic_store_explicit(&self.woken, false, memory_order_relaxed);
	return 0;
}

int sleep_killable(int64_t deadline)
{
	return self.killed ? -EINTR : sleep_uninterruptible(deadline);
}

int sleep_interruptible(int64_t deadline)
{
	return self.interrupted || self.killed ? -ERESTARTSYS : sleep_uninterruptible(deadline);
}

void waiter_watch(struct waiter *w, struct waitq *q, uint32_t events,
		  void (*notify)(struct waiter *w, uint32_t events))
{
	waiter_drop(w);
	*w = (struct waiter){ .queue = q, .events = events, .notify = notify };
	LIST_INSERT_HEAD(&q->waiters, w, link);
}

static void wake_subscriber(struct waiter *w, uint32_t events)
{
	/* A queue that is not a file's is woken with all events. */
	wake_by(w->sleeper, events == ALL_EVENTS ? kernel_wake_later : kernel_wake_unhurried);
}

void waiter_subscribe(struct waiter *w, struct waitq *q, uint32_t events)
{
	waiter_watch(w, q, events, wake_subscriber);
	w->sleeper = &self;
}

void waiter_drop(struct waiter *w)
{
	if (w->queue)
		LIST_REMOVE(w, link);
	w->queue = NULL;
}

void waitq_wake(struct waitq *q, uint32_t events)
{
	struct waiter *w, *next;

	LIST_FOREACH_SAFE(w, &q->waiters, link, next) {
		if (w->events & events)
			w->notify(w, events);
	}
}

/* The last in the list has waited longest. */
void waitq_wake_one(struct waitq *q)
{
	struct waiter *w, *chosen = NULL;

	LIST_FOREACH(w, &q->waiters, link) {
		if (!w->sleeper->woken)
			chosen = w;
	}
	if (chosen)
		sleeper_wake(chosen->sleeper);
}

/*
 * Waiting. An object that can become ready has a wait queue; a thread subscribes to one or more,
 * tries its operation, and sleeps if it must. Subscribe before trying, or a wake-up is lost.
 * Wake-ups may be spurious, so every sleep sits in a loop.
 */
#pragma once

#include "lib/base.h"
#include "lib/list.h"
#include "sentry/abi/errors.h"
#include "sentry/abi/time.h"

#define ALL_EVENTS UINT32_MAX

/* What a Sentry thread sleeps on. The kernel sets and clears `interrupted` and `killed`. */
struct sleeper {
	bool interrupted; /* a signal, a stop or a request to come to rest is waiting */
	bool killed;
	bool asleep, counted;
	bool attends; /* its next sleep may be for a watch that is on demand (events.h) */
	_Atomic uint32_t woken;
	/* The platform's: called, unlocked, before each sleep, so that the guest stops spinning. */
	void (*before_sleep)(struct sleeper *s);
};

/* The calling thread's, valid until the function given to thread_start() returns. */
struct sleeper *sleeper_current(void);
void sleeper_wake(struct sleeper *s);

/* The calling thread starts on a job with a clear sleeper, or has finished one. */
void sleeper_enlist(void);
void sleeper_retire(void);

/* How many threads with a job are not asleep. Needs no lock. */
unsigned sleepers_awake(void);

/*
 * Each yields until a wake-up (0) or until clock_monotonic() reaches the deadline (-ETIMEDOUT).
 * sleep_interruptible() also ends with -ERESTARTSYS while `interrupted` or `killed` is set,
 * and sleep_killable() with -EINTR while `killed` is.
 */
MUST_USE int sleep_interruptible(int64_t deadline);
MUST_USE int sleep_killable(int64_t deadline);
int sleep_uninterruptible(int64_t deadline);

/* All zeroes is an empty queue. It must be empty when it is freed. */
struct waitq {
	LIST_HEAD(, waiter) waiters;
};

/* All zeroes is unsubscribed. */
struct waiter {
	LIST_ENTRY(waiter) link;
	struct waitq *queue;
	uint32_t events; /* poll bits */
	struct sleeper *sleeper;
	void (*notify)(struct waiter *w, uint32_t events);
};

/* The calling thread is woken by any of `events`. */
void waiter_subscribe(struct waiter *w, struct waitq *q, uint32_t events);

/* `notify` is called instead. It must not yield, and may unsubscribe no waiter but its own. */
void waiter_watch(struct waiter *w, struct waitq *q, uint32_t events,
		  void (*notify)(struct waiter *w, uint32_t events));

void waiter_drop(struct waiter *w);
void waitq_wake(struct waitq *q, uint32_t events);

/* For subscribers that each look, once woken, for what only one of them can have. */
void waitq_wake_one(struct waitq *q);

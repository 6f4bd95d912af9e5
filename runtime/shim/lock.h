/*
 * The shim has a thread for each connection, call and stream, and each blocks in plain C. One lock
 * guards all that they share. It is dropped around whatever can take long; a function that may drop
 * it is said to yield.
 */
#pragma once

#include "lib/base.h"

#define NEVER INT64_MAX

void shim_lock(void);
void shim_unlock(void);

/* Evaluates an expression without the lock. */
#define UNLOCKED(expression)                                                                       \
	({                                                                                         \
		shim_unlock();                                                                     \
		__auto_type unlocked_ = (expression);                                              \
		shim_lock();                                                                       \
		unlocked_;                                                                         \
	})

/* Has every thread in shim_await() look at its condition again. */
void shim_notify(void);

/* Yields until notified. False once the deadline, from deadline_in() or NEVER, has passed. */
bool shim_await(int64_t deadline);
int64_t deadline_in(int64_t milliseconds);

/* Yields until the condition holds or the deadline passes, and says whether it holds. */
#define AWAIT(condition, deadline)                                                                 \
	({                                                                                         \
		int64_t until_ = (deadline);                                                       \
		while (!(condition) && shim_await(until_))                                         \
			;                                                                          \
		(condition);                                                                       \
	})

/* The thread starts without the lock, and nobody need wait for it. */
MUST_USE int thread_start(void *(*run)(void *), void *argument);

/*
 * A lock that may be held while its holder yields. It orders operations on one object (a file's
 * position, a directory's names, an address space's layout); the kernel lock guards the data.
 * Waiting for one ends when the waiter is killed.
 */
#pragma once

#include "sentry/sync/wait.h"

/* All zeroes is unlocked. */
struct mutex {
	bool held;
	TAILQ_HEAD(, mutex_waiter) waiters;
};

/* Yields; -EINTR if the caller was killed first. */
MUST_USE int mutex_lock(struct mutex *m);
MUST_USE int mutex_lock_by(struct mutex *m, int64_t deadline); /* or -ETIMEDOUT */
void mutex_unlock(struct mutex *m);

DEFINE_DROP(mutex, mutex_unlock)

/* Holds a mutex until the end of the scope, or returns the error. */
#define HOLD(m) SCOPED(mutex) struct mutex *UNIQUE(held_) = (TRY(mutex_lock(m)), (m))

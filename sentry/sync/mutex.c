#include "sentry/sync/mutex.h"

#include "sentry/sync/clock.h"

struct mutex_waiter {
	TAILQ_ENTRY(mutex_waiter) link;
	struct sleeper *sleeper;
};

/* Only one: with thousands waiting, waking all at each release would take quadratic time. */
static void wake_first(struct mutex *m)
{
	if (!TAILQ_EMPTY(&m->waiters))
		sleeper_wake(TAILQ_FIRST(&m->waiters)->sleeper);
}

static int await_release(struct mutex *m, int64_t deadline)
{
	struct mutex_waiter w = { .sleeper = sleeper_current() };
	int error = 0;

	if (TAILQ_EMPTY(&m->waiters))
		TAILQ_INIT(&m->waiters);
	TAILQ_INSERT_TAIL(&m->waiters, &w, link);
	while (m->held && !error)
		error = sleep_killable(deadline);
	TAILQ_REMOVE(&m->waiters, &w, link);
	if (error && !m->held)
		wake_first(m);
	return error;
}

int mutex_lock_by(struct mutex *m, int64_t deadline)
{
	if (m->held)
		TRY(await_release(m, deadline));
	m->held = true;
	return 0;
}

int mutex_lock(struct mutex *m)
{
	return mutex_lock_by(m, FOREVER);
}

void mutex_unlock(struct mutex *m)
{
	BUG_ON(!m->held);
	m->held = false;
	wake_first(m);
}

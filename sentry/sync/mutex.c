#include "sentry/sync/mutex.h"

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

static int await_release(struct mutex *m)
{
	struct mutex_waiter w = { .sleeper = sleeper_current() };
	int error = 0;

	if (TAILQ_EMPTY(&m->waiters))
		TAILQ_INIT(&m->waiters);
	TAILQ_INSERT_TAIL(&m->waiters, &w, link);
	while (m->held && !error)
		error = sleep_killable(FOREVER);
	TAILQ_REMOVE(&m->waiters, &w, link);
	if (error && !m->held)
		wake_first(m);
	return error;
}

int mutex_lock(struct mutex *m)
{
	if (m->held)
		TRY(await_release(m));
	m->held = true;
	return 0;
}

void mutex_unlock(struct mutex *m)
{
	BUG_ON(!m->held);
	m->held = false;
	wake_first(m);
}

#include "sentry/sync/mutex.h"

int mutex_lock(struct mutex *m)
{
	if (m->held) {
		SCOPED(waiter) struct waiter w = { 0 };

		waiter_subscribe(&w, &m->released, ALL_EVENTS);
		while (m->held)
			TRY(sleep_killable(FOREVER));
	}
	m->held = true;
	return 0;
}

void mutex_unlock(struct mutex *m)
{
	BUG_ON(!m->held);
	m->held = false;
	waitq_wake(&m->released, ALL_EVENTS);
}

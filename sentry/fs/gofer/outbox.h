/*
 * Messages for a socket whose reader may be stuck. They are sent under the kernel lock, so those
 * that find no room wait here, in order, and are tried again by a timer.
 */
#pragma once

#include "sentry/sync/events.h"

struct outbox {
	int socket; /* borrowed */
	STAILQ_HEAD(, letter) letters;
	struct timer retry;
	int64_t pause; /* until that; it grows while nothing goes */
};

void outbox_init(struct outbox *o, int socket);
void outbox_clear(struct outbox *o);

static inline bool outbox_is_empty(const struct outbox *o)
{
	return STAILQ_EMPTY(&o->letters);
}

/* -ENOMEM if it could neither go nor wait, and -EPIPE if the reader is gone. Does not yield. */
MUST_USE int outbox_send(struct outbox *o, const void *bytes, size_t len);

/* Yields until it is empty; -EINTR if the caller is killed first. */
MUST_USE int outbox_drain(struct outbox *o);

static inline bool send_may_work_later(ssize_t error)
{
	return error == -EAGAIN || error == -ENOMEM || error == -ENOBUFS || error == -ETOOMANYREFS;
}

#include "sentry/fs/gofer/outbox.h"

#include <sys/socket.h>

#include "sentry/host/fd.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/wait.h"

#define SHORTEST_PAUSE (200 * NS_PER_US)
#define LONGEST_PAUSE (250 * NS_PER_MS)

struct letter {
	STAILQ_ENTRY(letter) link;
	size_t len;
	char bytes[];
};

static bool must_wait(const struct outbox *o, const struct letter *l)
{
	return send_may_work_later(host_send(o->socket, l->bytes, l->len, NULL, 0, MSG_DONTWAIT));
}

static void discard_first(struct outbox *o)
{
	struct letter *l = STAILQ_FIRST(&o->letters);

	STAILQ_REMOVE_HEAD(&o->letters, link);
	heap_free(l);
	o->pause = SHORTEST_PAUSE;
}

/* If the reader is gone they are all dropped, and the next new one finds that out. */
static void flush(struct outbox *o)
{
	o->pause = MIN(2 * o->pause, LONGEST_PAUSE);
	while (!outbox_is_empty(o) && !must_wait(o, STAILQ_FIRST(&o->letters)))
		discard_first(o);
	if (!outbox_is_empty(o))
		timer_arm(&o->retry, deadline_after(o->pause));
}

static void retry(struct timer *timer)
{
	flush(CONTAINER_OF(timer, struct outbox, retry));
}

void outbox_init(struct outbox *o, int socket)
{
	*o = (struct outbox){ socket, .retry.fire = retry, .pause = SHORTEST_PAUSE };
	STAILQ_INIT(&o->letters);
}

void outbox_clear(struct outbox *o)
{
	timer_cancel(&o->retry);
	while (!outbox_is_empty(o))
		discard_first(o);
}

/* The Sentry itself pays: a guest that gives something back may have no memory left. */
static struct letter *letter_create(const void *bytes, size_t len)
{
	struct budget *callers = heap_budget();

	heap_charge_to(NULL);
	struct letter *l = heap_buffer(sizeof(*l) + len);

	heap_charge_to(callers);
	if (!l)
		return NULL;
	l->len = len;
	memcpy(l->bytes, bytes, len);
	return l;
}

int outbox_send(struct outbox *o, const void *bytes, size_t len)
{
	ssize_t sent = outbox_is_empty(o) ? host_send(o->socket, bytes, len, NULL, 0, MSG_DONTWAIT)
					  : -EAGAIN;

	if (!send_may_work_later(sent))
		return sent < 0 ? -EPIPE : 0;
	struct letter *l = letter_create(bytes, len);

	if (!l)
		return -ENOMEM;
	STAILQ_INSERT_TAIL(&o->letters, l, link);
	if (!o->retry.armed)
		timer_arm(&o->retry, deadline_after(o->pause));
	return 0;
}

int outbox_drain(struct outbox *o)
{
	while (!outbox_is_empty(o)) {
		flush(o);
		if (!outbox_is_empty(o) && sleep_killable(o->retry.deadline) == -EINTR)
			return -EINTR;
	}
	return 0;
}

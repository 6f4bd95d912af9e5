#include "sentry/net/packet.h"

#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"

struct packet *packet_create(const struct io *src, size_t len)
{
	struct packet *p = heap_buffer(sizeof(*p) + len);

	if (!p)
		return NULL;
	memset(p, 0, sizeof(*p));
	p->len = len;
	if (len)
		memcpy(p->bytes, src->at, len);
	return p;
}

void packet_stamp(struct packet *p, const struct socket *receiver)
{
	if (receiver->options.timestamp || receiver->options.timestamp_ns)
		p->time = clock_realtime();
}

void packet_queue_init(struct packet_queue *q)
{
	TAILQ_INIT(&q->packets);
}

void packet_push(struct packet_queue *q, struct packet *p)
{
	TAILQ_INSERT_TAIL(&q->packets, p, link);
	q->count++;
	q->weight += packet_weight(p->len);
}

static void packet_unlink(struct packet_queue *q, struct packet *p)
{
	TAILQ_REMOVE(&q->packets, p, link);
	q->count--;
	q->weight -= packet_weight(p->len);
}

void packet_free(struct packet_queue *q, struct packet *p)
{
	packet_unlink(q, p);
	heap_free(p);
}

void packet_queue_clear(struct packet_queue *q)
{
	struct packet *p, *next;

	TAILQ_FOREACH_SAFE(p, &q->packets, link, next)
		packet_free(q, p);
}

static void give_timestamp(const struct packet *p, const struct socket *s, struct message *m)
{
	if (s->options.timestamp_ns) {
		struct abi_timespec time = timespec_from_ns(p->time ?: clock_realtime());

		CONTROL_PUT(m, SOL_SOCKET, SCM_TIMESTAMPNS, &time);
	} else if (s->options.timestamp) {
		struct abi_timeval time = timeval_from_ns(p->time ?: clock_realtime());

		CONTROL_PUT(m, SOL_SOCKET, SCM_TIMESTAMP, &time);
	}
}

ssize_t packet_deliver(const struct packet *p, size_t offset, const struct socket *s,
		       struct message *m)
{
	size_t len = p->len - offset;
	size_t copied = io_put(m->io, p->bytes + offset, len);

	if (copied < len)
		m->result_flags |= MSG_TRUNC;
	give_timestamp(p, s, m);
	return (ssize_t)(m->flags & MSG_TRUNC ? len : copied);
}

/* DNS over TCP: each message follows its length. */
#include <stdlib.h>

#include "gofer/egress/lookup.h"
#include "gofer/egress/passage.h"
#include "gofer/egress/wire.h"

struct dns_stream {
	struct passage passage;
	struct asker asker;
	struct destination server;
	struct backlog queries, answers;
	bool guest_ended;
};

#define STREAM_OF(p) CONTAINER_OF(p, struct dns_stream, passage)

static void on_answer(struct asker *asker, const struct destination *server, struct reader message)
{
	struct dns_stream *s = CONTAINER_OF(asker, struct dns_stream, asker);
	uint16_t len = htons((uint16_t)message.left);

	s->passage.cut |= backlog_add(&s->answers, reader_of(&len, sizeof(len))) < 0 ||
			  backlog_add(&s->answers, message) < 0;
	timer_set(s->passage.wake, 0);
}

static bool stream_wants(const struct passage *p, enum side from)
{
	return !STREAM_OF(p)->answers.bytes;
}

static void stream_feed(struct passage *p, enum side from, struct reader bytes)
{
	struct dns_stream *s = STREAM_OF(p);
	struct reader query;

	s->guest_ended = !bytes.left;
	p->cut |= backlog_add(&s->queries, bytes) < 0;
	for (struct reader rest = backlog_view(&s->queries);
	     !p->cut && wire_field(&rest, 2, &query) == 0; rest = backlog_view(&s->queries)) {
		p->cut |= lookup_start(&s->asker, &s->server, query) < 0;
		backlog_remove(&s->queries, sizeof(uint16_t) + query.left);
	}
}

static struct reader stream_pending(const struct passage *p, enum side to)
{
	return to == SIDE_GUEST ? backlog_view(&STREAM_OF(p)->answers) : (struct reader){ 0 };
}

static void stream_sent(struct passage *p, enum side to, size_t len)
{
	backlog_remove(&STREAM_OF(p)->answers, len);
}

static bool stream_ended(const struct passage *p, enum side to)
{
	return STREAM_OF(p)->guest_ended && LIST_EMPTY(&STREAM_OF(p)->asker.waiting);
}

static void stream_close(struct passage *p)
{
	struct dns_stream *s = STREAM_OF(p);

	asker_cancel(&s->asker);
	backlog_clear(&s->queries);
	backlog_clear(&s->answers);
	free(s);
}

struct passage *dns_stream_open(const struct way *way)
{
	static const struct passage_ops ops = { stream_wants, stream_feed,  stream_pending,
						stream_sent,  stream_ended, stream_close };
	struct dns_stream *s = malloc(sizeof(*s));

	if (!s)
		return NULL;
	*s = (struct dns_stream){ { &ops }, { on_answer }, way->to };
	return &s->passage;
}

/* Standard input that is being captured. Bytes are kept as they come; the line follows the end. */
#include <stdio.h>
#include <stdlib.h>

#include "gofer/audit/private.h"

enum {
	STREAMS_MAX = 1024,
	DETAIL_SIZE = 32,
};

struct stream {
	uint32_t number, pid;
	char container[AUDIT_MAX_ID], detail[DETAIL_SIZE];
	struct copy copy;
	int error; /* once bytes are missing, no more are taken */
	LIST_ENTRY(stream) link;
};

static size_t stream_count;

static struct stream *find(const struct channel *c, uint32_t number)
{
	struct stream *s;

	LIST_FOREACH(s, &c->streams, link) {
		if (s->number == number)
			break;
	}
	return s;
}

static struct stream *begin(struct channel *c, const struct audit_event *event)
{
	struct stream *s = stream_count < STREAMS_MAX ? calloc(1, sizeof(*s)) : NULL;

	if (!s)
		return NULL;
	s->number = event->stream;
	s->pid = event->pid;
	(void)snprintf(s->container, sizeof(s->container), "%s", event->container);
	(void)snprintf(s->detail, sizeof(s->detail), "%s", event->detail ?: "");
	LIST_INSERT_HEAD(&c->streams, s, link);
	stream_count++;
	return s;
}

int stream_add(struct channel *c, const struct audit_event *event)
{
	if (!copies_wanted() || !event->args.left)
		return 0;
	struct stream *s = find(c, event->stream) ?: begin(c, event);

	if (!s)
		return -EMFILE;
	s->error = s->error ?: copy_add(&s->copy, event->args.at, event->args.left);
	return s->error;
}

static void finish(const struct channel *c, struct stream *s)
{
	struct entry entry = {
		c->source,
		{ AUDIT_INPUT, .container = s->container, .detail = s->detail, .pid = s->pid },
	};

	if (s->copy.size && copy_finish(&s->copy, &entry.evidence) == 0)
		IGNORE(journal_add(&entry));
	copy_drop(&s->copy);
	LIST_REMOVE(s, link);
	stream_count--;
	free(s);
}

bool stream_end(struct channel *c, uint32_t number)
{
	struct stream *s = find(c, number);

	if (!s)
		return false;
	finish(c, s);
	return true;
}

void streams_end(struct channel *c)
{
	for (struct stream *s = LIST_FIRST(&c->streams), *next; s; s = next) {
		next = LIST_NEXT(s, link);
		finish(c, s);
	}
}

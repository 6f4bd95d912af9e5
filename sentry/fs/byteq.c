#include "sentry/fs/byteq.h"

#include "sentry/sync/heap.h"
#include "sentry/vfs/user.h"

/* A chunk in a queue is never empty. */
struct byteq_chunk {
	struct byteq_chunk *next;
	size_t start, end;
	enum byteq_kind kind;
	uint8_t bytes[];
};

static void set_chunks(struct byteq *q, size_t count)
{
	q->chunks = count;
	if (q->charge)
		charge_resize(q->charge, count);
}

static void link_chunk(struct byteq *q, struct byteq_chunk *chunk)
{
	chunk->next = NULL;
	*(q->last ? &q->last->next : &q->first) = chunk;
	q->last = chunk;
	q->length += chunk->end - chunk->start;
	set_chunks(q, q->chunks + 1);
}

static struct byteq_chunk *unlink_first(struct byteq *q)
{
	struct byteq_chunk *chunk = q->first;

	q->first = chunk->next;
	if (!q->first)
		q->last = NULL;
	q->length -= chunk->end - chunk->start;
	set_chunks(q, q->chunks - 1);
	return chunk;
}

int byteq_push(struct byteq *q, const void *bytes, size_t len, enum byteq_kind kind)
{
	BUG_ON(!len || len > BYTEQ_CHUNK);
	size_t capacity = kind == BYTEQ_OPEN ? BYTEQ_CHUNK : len;
	struct byteq_chunk *chunk = heap_buffer(sizeof(*chunk) + capacity);

	if (!chunk)
		return -ENOMEM;
	*chunk = (struct byteq_chunk){ .end = len, .kind = kind };
	memcpy(chunk->bytes, bytes, len);
	link_chunk(q, chunk);
	return 0;
}

size_t byteq_slack(const struct byteq *q)
{
	return q->last && q->last->kind == BYTEQ_OPEN ? BYTEQ_CHUNK - q->last->end : 0;
}

static int push_all(struct byteq *q, const uint8_t *bytes, size_t len)
{
	for (size_t at = 0; at < len; at += BYTEQ_CHUNK) {
		if (byteq_push(q, bytes + at, MIN(len - at, BYTEQ_CHUNK), BYTEQ_OPEN) < 0) {
			byteq_clear(q);
			return -ENOMEM;
		}
	}
	return 0;
}

int byteq_append(struct byteq *q, const void *bytes, size_t len)
{
	size_t merged = MIN(len, byteq_slack(q));
	struct byteq rest = { 0 };

	TRY(push_all(&rest, (const uint8_t *)bytes + merged, len - merged));
	if (merged) {
		memcpy(q->last->bytes + q->last->end, bytes, merged);
		q->last->end += merged;
		q->length += merged;
	}
	while (rest.first)
		link_chunk(q, unlink_first(&rest));
	return 0;
}

size_t byteq_peek(const struct byteq *q, size_t offset, void *dst, size_t len)
{
	size_t done = 0;

	for (const struct byteq_chunk *c = q->first; c && done < len; c = c->next) {
		size_t skipped = MIN(offset, c->end - c->start);
		size_t part = MIN(len - done, c->end - c->start - skipped);

		memcpy((uint8_t *)dst + done, c->bytes + c->start + skipped, part);
		offset -= skipped;
		done += part;
	}
	return done;
}

size_t byteq_discard(struct byteq *q, size_t len)
{
	size_t total = MIN(len, q->length);
	size_t remaining = q->length - total;

	while (q->first && q->length - (q->first->end - q->first->start) >= remaining)
		heap_free(unlink_first(q));
	if (q->first)
		q->first->start += q->length - remaining;
	q->length = remaining;
	return total;
}

size_t byteq_take(struct byteq *q, void *dst, size_t len)
{
	return byteq_discard(q, byteq_peek(q, 0, dst, len));
}

void byteq_clear(struct byteq *q)
{
	byteq_discard(q, q->length);
}

const struct byteq_chunk *byteq_chunk_next(const struct byteq_chunk *chunk)
{
	return chunk->next;
}

struct reader byteq_chunk_bytes(const struct byteq_chunk *chunk)
{
	return reader_of(chunk->bytes + chunk->start, chunk->end - chunk->start);
}

enum byteq_kind byteq_chunk_kind(const struct byteq_chunk *chunk)
{
	return chunk->kind;
}

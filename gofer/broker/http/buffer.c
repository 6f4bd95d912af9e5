#include "gofer/broker/http/buffer.h"

#include <stdlib.h>

enum {
	SMALLEST_CAPACITY = 256
};

static void release(struct buffer *b)
{
	if (b->bytes)
		explicit_bzero(b->bytes, b->capacity);
	free(b->bytes);
}

static bool make_room(struct buffer *b, size_t more)
{
	struct reader held = buffer_view(b);
	size_t capacity = MAX(2 * (held.left + more), SMALLEST_CAPACITY);
	uint8_t *bytes = capacity <= b->capacity ? b->bytes : malloc(capacity);

	if (!bytes)
		return false;
	memmove(bytes, held.at, held.left);
	if (bytes != b->bytes)
		release(b);
	*b = (struct buffer){ bytes, 0, held.left, MAX(capacity, b->capacity) };
	return true;
}

uint8_t *buffer_extend(struct buffer *b, size_t len)
{
	if (!b->failed && (!b->bytes || len > b->capacity - b->end))
		b->failed = !make_room(b, len);
	if (b->failed)
		return NULL;
	b->end += len;
	return b->bytes + b->end - len;
}

void buffer_add(struct buffer *b, struct reader bytes)
{
	uint8_t *room = bytes.left ? buffer_extend(b, bytes.left) : NULL;

	if (room)
		memcpy(room, bytes.at, bytes.left);
}

void buffer_add_text(struct buffer *b, const char *text)
{
	buffer_add(b, reader_of(text, strlen(text)));
}

void buffer_consume(struct buffer *b, size_t len)
{
	BUG_ON(len > buffer_length(b));
	b->start += len;
	if (b->start == b->end)
		b->start = b->end = 0;
}

void buffer_drop(struct buffer *b)
{
	release(b);
	*b = (struct buffer){ 0 };
}

/*
 * A queue of bytes that grows. It may hold a secret, so its memory is wiped when it is given up.
 *
 * When memory runs out, `failed` is set and stays so: a caller checks once, after a batch of work.
 */
#pragma once

#include "lib/reader.h"

/* All zeroes is empty. */
struct buffer {
	uint8_t *bytes;
	size_t start, end, capacity;
	bool failed;
};

static inline size_t buffer_length(const struct buffer *b)
{
	return b->end - b->start;
}

/* Valid until the buffer is next changed. Its `at` is never NULL. */
static inline struct reader buffer_view(const struct buffer *b)
{
	return b->bytes ? reader_of(b->bytes + b->start, buffer_length(b)) : reader_of("", 0);
}

/* Adds `len` bytes for the caller to fill in; NULL after a failure. */
uint8_t *buffer_extend(struct buffer *b, size_t len);

void buffer_add(struct buffer *b, struct reader bytes);
void buffer_add_text(struct buffer *b, const char *text);

/* Takes bytes off the front. */
void buffer_consume(struct buffer *b, size_t len);

void buffer_drop(struct buffer *b);

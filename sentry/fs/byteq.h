/*
 * A first-in, first-out queue of bytes, for pipes, terminals and sockets.
 *
 * The bytes lie in page-sized chunks that are allocated, and charged, as they are needed, so an
 * empty queue holds no memory. The owner bounds the length. Nothing here yields.
 */
#pragma once

#include "lib/reader.h"

struct charge;

enum {
	BYTEQ_CHUNK = 4096
};

/* All zeroes is an empty queue. */
struct byteq {
	struct byteq_chunk *first, *last;
	size_t length;
	size_t chunks;
	struct charge *charge; /* follows `chunks`, unless it is NULL */
};

/* Adds all the bytes or, with -ENOMEM, none. */
MUST_USE int byteq_append(struct byteq *q, const void *bytes, size_t len);

/* Each returns how many bytes there were, `len` at most. */
size_t byteq_peek(const struct byteq *q, size_t offset, void *dst, size_t len);
size_t byteq_discard(struct byteq *q, size_t len);
size_t byteq_take(struct byteq *q, void *dst, size_t len);

void byteq_clear(struct byteq *q);

/* The rest is for an owner to whom the bounds of the chunks mean something, as a pipe's do. */

enum byteq_kind {
	BYTEQ_OPEN,   /* byteq_append() may fill it up */
	BYTEQ_CLOSED, /* it may not */
	BYTEQ_PACKET, /* closed, and marked for the owner as one message */
};

/* Adds a chunk that holds `len` bytes, from 1 to BYTEQ_CHUNK. */
MUST_USE int byteq_push(struct byteq *q, const void *bytes, size_t len, enum byteq_kind kind);

/* How many bytes byteq_append() can add without another chunk. */
size_t byteq_slack(const struct byteq *q);

/* Chunks are visited from `q->first`. They are borrowed until the queue changes. */
const struct byteq_chunk *byteq_chunk_next(const struct byteq_chunk *chunk);
struct reader byteq_chunk_bytes(const struct byteq_chunk *chunk);
enum byteq_kind byteq_chunk_kind(const struct byteq_chunk *chunk);

/*
 * A cursor over one flat buffer in the Sentry: all that a back end sees of a read or a write.
 * Copying through it neither faults nor yields. The guest may be able to change the buffer
 * meanwhile, so copy bytes out before parsing them.
 */
#pragma once

#include <string.h>

#include "lib/base.h"

#define IO_MAX_CHUNK MIB(1)
#define IO_MAX_TOTAL UINT64_C(0x7ffff000)

/* The position that stands for the file's own. */
#define IO_FILE_POS INT64_C(-1)

enum io_flags {
	IO_NONBLOCK = 1 << 0,
	IO_APPEND =
		1 << 1, /* `pos` is the size last seen; a back end that knows better corrects it */
	IO_NOAPPEND = 1 << 2,
	IO_DSYNC = 1 << 3, /* the VFS calls `sync` after the write */
	IO_SYNC = 1 << 4,
	IO_NOSIGNAL = 1 << 5, /* EPIPE comes without SIGPIPE */
	IO_OWN_POS = 1 << 6,  /* `pos` is the file's own, not one that the caller gave */
};

struct io {
	uint8_t *at;
	size_t left;
	int64_t pos;
	unsigned flags;
	size_t beyond; /* bytes of the same call that did not fit in this buffer */
};

static inline struct io io_over(const void *buffer, size_t len, int64_t pos)
{
	return (struct io){ .at = (uint8_t *)buffer, .left = len, .pos = pos };
}

/* Accounts for `len` bytes, at most `left`, that were moved through `at`. Returns `len`. */
static inline size_t io_advance(struct io *io, size_t len)
{
	BUG_ON(len > io->left);
	io->at += len;
	io->left -= len;
	io->pos += (int64_t)len;
	return len;
}

/* Each moves as much of `len` as there is room for, and returns how much. */
static inline size_t io_put(struct io *dst, const void *bytes, size_t len)
{
	len = MIN(len, dst->left);
	if (len)
		memcpy(dst->at, bytes, len);
	return io_advance(dst, len);
}

static inline size_t io_get(struct io *src, void *bytes, size_t len)
{
	len = MIN(len, src->left);
	if (len)
		memcpy(bytes, src->at, len);
	return io_advance(src, len);
}

static inline size_t io_zero(struct io *dst, size_t len)
{
	len = MIN(len, dst->left);
	if (len)
		memset(dst->at, 0, len);
	return io_advance(dst, len);
}

/* Reads at the cursor's position from contents that are all in memory. */
static inline size_t io_put_contents(struct io *dst, const void *contents, size_t size)
{
	if ((uint64_t)dst->pos >= size)
		return 0;
	return io_put(dst, (const uint8_t *)contents + dst->pos, size - (size_t)dst->pos);
}

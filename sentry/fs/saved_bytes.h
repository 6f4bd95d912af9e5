/*
 * A file's bytes in a snapshot. The record lists the runs of data, which lie in one of the
 * snapshot's other files and are read from there for as long as nobody changes them.
 */
#pragma once

#include "sentry/snapshot/object.h"
#include "sentry/vfs/io.h"

struct byte_source {
	void *object;
	int64_t size;
	int64_t (*find)(void *object, int64_t offset, int whence); /* SEEK_DATA or SEEK_HOLE */
	ssize_t (*read)(void *object, struct io *dst);
};

struct saved_bytes;

/* With `apart` they get a file of their own, which can be mapped. These four yield. */
MUST_USE int saved_bytes_save(struct saver *s, const struct byte_source *source, bool apart);
MUST_USE int saved_bytes_save_fd(struct saver *s, int fd, int64_t size);
MUST_USE ssize_t saved_bytes_read(struct saved_bytes *b, struct io *dst); /* zeroes in a hole */

/* Passes the data below `end` to `write`, which advances the cursor. */
MUST_USE int saved_bytes_copy(struct saved_bytes *b, int64_t end,
			      ssize_t (*write)(void *object, struct io *src), void *object);
MUST_USE int saved_bytes_copy_to_fd(struct saved_bytes *b, int64_t end, int fd);

MUST_USE int saved_bytes_load(struct loader *l, struct saved_bytes **ret);
struct saved_bytes *saved_bytes_get(struct saved_bytes *b);
void saved_bytes_put(struct saved_bytes *b);
DEFINE_DROP(saved_bytes, saved_bytes_put)

int64_t saved_bytes_size(const struct saved_bytes *b);
uint64_t saved_bytes_pages(const struct saved_bytes *b);
int64_t saved_bytes_find(const struct saved_bytes *b, int64_t offset, int whence);

/* Borrowed: a read-only descriptor of exactly these bytes; or -1. */
int saved_bytes_fd(const struct saved_bytes *b);

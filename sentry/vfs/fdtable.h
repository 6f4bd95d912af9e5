/* Descriptor tables. Nothing here yields. A `limit` is RLIMIT_NOFILE. */
#pragma once

#include "sentry/vfs/file.h"

enum {
	FD_MAX = 1 << 20 /* fs.nr_open */
};

struct fd_slot {
	struct file *file;
	bool cloexec;
	bool reserved;
};

struct fdtable {
	struct ref ref;
	struct fd_slot *slots;
	int capacity;
	int first_free; /* none is free below it */
};

MUST_USE int fdtable_create(struct fdtable **ret);
MUST_USE int fdtable_copy(const struct fdtable *table, struct fdtable **ret);
struct fdtable *fdtable_get(struct fdtable *table);
void fdtable_put(struct fdtable *table);
DEFINE_DROP(fdtable, fdtable_put)

/* Replaces `*table` with a copy if it is shared. */
MUST_USE int fdtable_unshare(struct fdtable **table);
void fdtable_close_on_exec(struct fdtable *table);

/* Borrowed, O_PATH or not; or NULL. */
static inline struct file *fd_peek(const struct fdtable *table, int fd)
{
	return fd >= 0 && fd < table->capacity ? table->slots[fd].file : NULL;
}

/* A reference, or -EBADF. Only the second accepts an O_PATH file. */
MUST_USE int fd_lookup(const struct fdtable *table, int fd, struct file **ret);
MUST_USE int fd_lookup_any(const struct fdtable *table, int fd, struct file **ret);

/* The lowest open descriptor that is at least `from`, or -1. */
int fd_next(const struct fdtable *table, int from);

/* The table takes a reference of its own. Each returns the descriptor. */
MUST_USE int fd_add(struct fdtable *table, struct file *f, bool cloexec, uint64_t limit);
MUST_USE int fd_replace(struct fdtable *table, int fd, struct file *f, bool cloexec); /* dup2 */

/* In two steps, for a caller that must know the number before it can no longer fail. */
MUST_USE int fd_reserve(struct fdtable *table, int lowest, uint64_t limit);
void fd_install(struct fdtable *table, int fd, struct file *f, bool cloexec);
void fd_unreserve(struct fdtable *table, int fd);

int fd_close(struct fdtable *table, int fd);

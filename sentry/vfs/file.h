/*
 * Open files. The common checks, the position, timestamps, notification and waiting are here; a
 * back end supplies the ops. An op may yield but does not sleep: it returns -EAGAIN, and wakes the
 * file's queue when another try is worthwhile.
 */
#pragma once

#include <fcntl.h>
#include <poll.h>

#include "sentry/abi/address.h"
#include "sentry/mm/mappable.h"
#include "sentry/vfs/io.h"
#include "sentry/vfs/mount.h"

struct task;
struct writer;

/* The C library defines O_LARGEFILE as 0, but F_GETFL shows it. */
#define ABI_O_LARGEFILE 0100000

#define POLL_READABLE (POLLIN | POLLRDNORM)
#define POLL_WRITABLE (POLLOUT | POLLWRNORM)

/* Where a directory's entries go. Positions are the back end's to choose; 0 is the start. */
struct dir_cursor {
	int64_t pos;
	bool (*emit)(struct dir_cursor *c, const char *name, uint64_t ino, unsigned type,
		     int64_t next);
};

/* `type` is a DT_ value and `next` the position after the entry. False: full, so return 0. */
MUST_USE bool dir_emit(struct dir_cursor *c, const char *name, uint64_t ino, unsigned type,
		       int64_t next);

/* Emits "." and ".." at positions 0 and 1, if the cursor is not past them. */
MUST_USE bool dir_emit_dots(struct dir_cursor *c, const struct file *dir);

struct dir_name {
	const char *name;
	uint64_t ino;
	uint8_t type;
};

/* Every op is optional; the comment says what its absence means. */
struct file_ops {
	/* Each advances the cursor and returns by how much. EINVAL. */
	ssize_t (*read)(struct file *f, struct io *dst);
	ssize_t (*write)(struct file *f, struct io *src);
	/* Which poll bits hold now; `wanted` is a hint. Does not yield. Always ready; no epoll. */
	uint32_t (*poll)(struct file *f, uint32_t wanted);
	/* How long a read (POLLIN) or write may wait before EAGAIN. FOREVER. */
	int64_t (*timeout)(struct file *f, uint32_t events);
	/* Returns the new position, which the VFS stores. ESPIPE, as are pread and pwrite. */
	int64_t (*seek)(struct file *f, int64_t offset, int whence);
	/* ENOTTY, as is an unknown request. */
	long (*ioctl)(struct file *f, struct task *t, unsigned request, gptr arg);
	/* Commands of fcntl that the VFS does not know (seals, pipe sizes). EINVAL, or EBADF. */
	long (*fcntl)(struct file *f, int command, uint64_t arg);
	/* O_ASYNC is about to be set. Does not yield. Nothing to do. */
	int (*begin_async)(struct file *f);
	int (*readdir)(struct file *f, struct dir_cursor *c); /* ENOTDIR */
	/*
	 * Lends a host descriptor that stays open as long as the file. The open mode and noexec are
	 * checked and `ret->max_prot` is set, which the op may lower. ENODEV.
	 */
	int (*map)(struct file *f, const struct map_request *request, struct map_grant *ret);
	void (*map_count)(struct file *f, int change, bool may_write); /* see mappable_ops */
	int (*sync)(struct file *f, bool data_only);                   /* EINVAL */
	int (*allocate)(struct file *f, int mode, int64_t offset, int64_t len); /* EOPNOTSUPP */
	void (*fdinfo)(struct file *f, struct writer *out); /* the lines after the common ones */
	void (*flush)(struct file *f); /* a descriptor is being closed; does not yield */
	/* The last reference is gone. Does not yield. Not called if `open` failed. */
	void (*release)(struct file *f);

	/* For a snapshot (objects.h), which is refused if there is no type. */
	const struct object_type *object;
	/* If `data` is the names that a directory is read from: makes it these. */
	int (*set_listing)(struct file *f, const struct dir_name *names, size_t count);
	bool empty_io;   /* reads and writes of no bytes reach the ops (datagrams, eventfd) */
	bool discards;   /* a write succeeds without its bytes being looked at */
	bool no_pread;   /* has `seek`, but no positioned I/O */
	bool per_vector; /* readv and writev call the op once for each element */
};

struct file {
	struct ref ref;
	const struct file_ops *ops;
	void *data;          /* the back end's */
	struct waitq *waitq; /* the back end's, woken with poll bits; NULL if always ready */
	struct path path;
	struct inode *inode;     /* borrowed from `path` */
	const struct cred *cred; /* the opener's */
	unsigned flags;          /* O_ bits, as F_GETFL shows them */
	bool readable, writable;
	bool created; /* by the open */
	bool renewed; /* a restore has put something else behind it, which may be ready */
	int64_t pos;
	struct mappable mappable; /* a reference to it is one to the file */
	/* Woken once, before `release`. Each waiter must unsubscribe itself then. */
	struct waitq closed;

	/* The rest is the VFS's own. */
	struct mutex pos_lock;
	bool holds_write; /* counted among the writers of its inode and mount */
	bool holds_read;
	bool denies_write;
	bool silent; /* causes no inotify events */
	uint64_t landlock_denied;
	struct file_owner *owner;
};

struct file *file_get(struct file *f);
void file_put(struct file *f);
DEFINE_DROP(file, file_put)

/*
 * A file with no inode of its own, shown as "anon_inode:NAME"; `flags` hold the access mode.
 * On failure `data` is still the caller's, here and in file_pseudo(). Set `waitq` afterwards.
 */
MUST_USE int file_anonymous(const char *name, const struct file_ops *ops, void *data,
			    unsigned flags, struct file **ret);

/* A file on a path from path_pseudo(), with no checks and no call of the inode's `open`. */
MUST_USE int file_pseudo(const struct path *path, const struct file_ops *ops, void *data,
			 unsigned flags, struct file **ret);

/* Opens what a path names, as open() does but without its permission check. Yields. */
MUST_USE int file_open(const struct path *path, unsigned flags, const struct cred *cred,
		       struct file **ret);

/* Has `write` write what RLIMIT_FSIZE allows from `src->pos` on; or -EFBIG, with SIGXFSZ. */
MUST_USE ssize_t file_write_within_limit(struct file *f, struct io *src,
					 ssize_t (*write)(struct file *f, struct io *src));

/* One try, at `io->pos` or IO_FILE_POS. A write heeds RLIMIT_FSIZE and raises SIGPIPE. Yields. */
MUST_USE ssize_t file_read(struct file *f, struct io *dst);
MUST_USE ssize_t file_write(struct file *f, struct io *src);

/* The same, waiting unless non-blocking: a read for any bytes, a write until all are written. */
MUST_USE ssize_t file_read_wait(struct file *f, struct io *dst);
MUST_USE ssize_t file_write_wait(struct file *f, struct io *src);

/* The parts of those: the checks, a wait until some bytes are written, and whether to go on. */
MUST_USE int file_check_readable(const struct file *f);
MUST_USE int file_check_writable(const struct file *f);
MUST_USE ssize_t file_write_some(struct file *f, struct io *src);
bool file_write_continues(const struct file *f, const struct io *src);

/*
 * The one waiting loop: calls `attempt` until it returns something other than -EAGAIN, sleeping
 * until `events` between tries. Ends with -ERESTARTSYS, or -EAGAIN once the deadline has passed; a
 * deadline of 0 is one try. The caller heeds O_NONBLOCK, with file_deadline().
 */
MUST_USE long file_wait(struct file *f, uint32_t events, int64_t deadline,
			long (*attempt)(struct file *f, void *argument), void *argument);
int64_t file_deadline(struct file *f, uint32_t events, bool nonblock);

/* The bits of `wanted` that hold, with POLLERR and POLLHUP. */
uint32_t file_poll(struct file *f, uint32_t wanted);

/* All of these yield. */
MUST_USE ssize_t file_pread(struct file *f, void *buffer, size_t len, int64_t pos);
MUST_USE int64_t file_seek(struct file *f, int64_t offset, int whence);
MUST_USE int file_readdir(struct file *f, struct dir_cursor *c); /* from the file's position */
MUST_USE int file_sync(struct file *f, bool data_only);
MUST_USE int file_allocate(struct file *f, int mode, int64_t offset, int64_t len);
MUST_USE int file_truncate(struct file *f, int64_t size, const struct cred *cred);

/* For `seek`: by the inode's size, with no holes; and for devices that stay at 0. */
int64_t file_seek_generic(struct file *f, int64_t offset, int whence);
int64_t file_seek_nowhere(struct file *f, int64_t offset, int whence);

/* Keeps writers out (ETXTBSY) for as long as the file lives: it is being executed. */
MUST_USE int file_deny_write(struct file *f);

/* Makes sure that set-id bits and owner belong together, until the next yield. Yields. */
MUST_USE int file_settle_set_id(struct file *f);

/* loans_settle(), for the other users of its inode that no count includes. Yields. */
MUST_USE int file_settle_loans(const struct file *f, bool readers_too);

/* Sends SIGURG to the owner that F_SETOWN named. O_ASYNC needs nothing of a back end. */
void file_signal_urgent(struct file *f);

/* The file behind a mapping, borrowed; NULL if it maps something else. */
struct file *file_of_mappable(struct mappable *m);

static inline bool file_is_path(const struct file *f)
{
	return f->flags & O_PATH;
}

/* Whether it is a regular file with contents of its own, unlike those of /proc. */
static inline bool file_has_storage(const struct file *f)
{
	return inode_is_regular(f->inode) && f->ops->map;
}

static inline bool file_is_positioned(const struct file *f)
{
	return f->ops->seek && !f->ops->no_pread;
}

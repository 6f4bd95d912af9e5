/* Reading, writing and the other operations on an open file: the checks around each op. */
#include <dirent.h>
#include <linux/falloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "sentry/sync/clock.h"
#include "sentry/vfs/caller.h"
#include "sentry/vfs/landlock.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/private.h"

void file_touch_accessed(struct file *f)
{
	if (!(f->flags & O_NOATIME))
		path_touch_accessed(&f->path);
}

static bool keeps_times(const struct file *f)
{
	return file_has_storage(f) || (S_ISFIFO(f->inode->attr.mode) && !f->path.dentry->pseudo);
}

static int check_range(const struct io *io)
{
	return io->pos < 0 || (uint64_t)io->pos + io->left + io->beyond > INT64_MAX ? -EINVAL : 0;
}

static ssize_t read_at(struct file *f, struct io *dst)
{
	TRY(check_range(dst));
	ssize_t done = TRY(f->ops->read(f, dst));

	if (f->inode->tap.stream)
		TRY(audit_tapped(&f->inode->tap, dst->at - done, (size_t)done));
	if (keeps_times(f))
		file_touch_accessed(f);
	if (done)
		notify_file(f, IN_ACCESS);
	return done;
}

static int clamp_to_size_limit(struct io *src)
{
	uint64_t limit = caller_limit(RLIMIT_FSIZE);

	if ((uint64_t)src->pos < limit) {
		src->left = MIN(src->left, limit - (uint64_t)src->pos);
		return 0;
	}
	caller_raise(SIGXFSZ);
	return -EFBIG;
}

ssize_t file_write_within_limit(struct file *f, struct io *src,
				ssize_t (*write)(struct file *f, struct io *src))
{
	size_t offered = src->left;

	TRY(clamp_to_size_limit(src));
	size_t withheld = offered - src->left;
	ssize_t done = write(f, src);

	src->left += withheld;
	return done;
}

static ssize_t write_stored(struct file *f, struct io *src)
{
	return file_write_within_limit(f, src, f->ops->write);
}

static ssize_t append_stored(struct file *f, struct io *src)
{
	if (caller_limit(RLIMIT_FSIZE) != RLIM_INFINITY)
		TRY(dentry_refresh(f->path.dentry));
	src->pos = f->inode->attr.size;
	return write_stored(f, src);
}

/* A volume orders appends by itself, so that they need not wait for another member's gofer. */
static bool must_write_alone(const struct inode *inode, const struct io *src)
{
	return inode_has_privileges(inode) ||
	       ((src->flags & IO_APPEND) &&
		(!inode->common || caller_limit(RLIMIT_FSIZE) != RLIM_INFINITY));
}

static ssize_t write_placed(struct file *f, struct io *src)
{
	return src->flags & IO_APPEND ? append_stored(f, src) : write_stored(f, src);
}

static ssize_t write_alone(struct file *f, struct io *src)
{
	HOLD(inode_attr_lock(f->inode));
	TRY(path_remove_privileges(&f->path, caller_cred()));
	return write_placed(f, src);
}

static ssize_t write_contents(struct file *f, struct io *src)
{
	if (!file_has_storage(f))
		return f->ops->write(f, src);
	ssize_t done =
		TRY(must_write_alone(f->inode, src) ? write_alone(f, src) : write_placed(f, src));

	if ((src->flags & (IO_DSYNC | IO_SYNC)) && f->ops->sync)
		TRY(f->ops->sync(f, !(src->flags & IO_SYNC)));
	return done;
}

static ssize_t write_at(struct file *f, struct io *src)
{
	TRY(check_range(src));
	ssize_t done = write_contents(f, src);

	if (done == -EPIPE && !(src->flags & IO_NOSIGNAL))
		caller_raise(SIGPIPE);
	if (done <= 0)
		return done;
	if (keeps_times(f))
		inode_touch_modified(f->inode);
	notify_file(f, IN_MODIFY);
	return done;
}

typedef ssize_t transfer_fn(struct file *f, struct io *io);

static ssize_t at_own_position(struct file *f, struct io *io, transfer_fn *transfer)
{
	HOLD(&f->pos_lock);
	io->pos = f->pos;
	ssize_t done = transfer(f, io);

	if (done > 0)
		f->pos = io->pos;
	return done;
}

static ssize_t positioned(struct file *f, struct io *io, transfer_fn *transfer)
{
	ssize_t done;

	if (f->flags & O_NONBLOCK)
		io->flags |= IO_NONBLOCK;
	if (io->pos != IO_FILE_POS)
		return transfer(f, io);
	io->pos = 0;
	io->flags |= IO_OWN_POS;
	if (f->ops->seek && f->ops->seek != file_seek_nowhere)
		done = at_own_position(f, io, transfer);
	else
		done = transfer(f, io);
	io->pos = IO_FILE_POS;
	return done;
}

int file_check_readable(const struct file *f)
{
	if (!f->readable)
		return -EBADF;
	if (inode_is_dir(f->inode))
		return -EISDIR;
	return f->ops->read ? 0 : -EINVAL;
}

int file_check_writable(const struct file *f)
{
	if (!f->writable)
		return -EBADF;
	return f->ops->write ? 0 : -EINVAL;
}

ssize_t file_read(struct file *f, struct io *dst)
{
	TRY(file_check_readable(f));
	return dst->left || f->ops->empty_io ? positioned(f, dst, read_at) : 0;
}

ssize_t file_write(struct file *f, struct io *src)
{
	TRY(file_check_writable(f));
	if ((f->flags & O_APPEND) && !(src->flags & IO_NOAPPEND))
		src->flags |= IO_APPEND;
	if (f->flags & O_DSYNC)
		src->flags |= (f->flags & O_SYNC) == O_SYNC ? IO_SYNC : IO_DSYNC;
	return src->left || f->ops->empty_io ? positioned(f, src, write_at) : 0;
}

long file_wait(struct file *f, uint32_t events, int64_t deadline,
	       long (*attempt)(struct file *f, void *argument), void *argument)
{
	SCOPED(waiter) struct waiter waiter = { 0 };

	if (!deadline || !f->waitq)
		return attempt(f, argument);
	waiter_subscribe(&waiter, f->waitq, events | POLLERR | POLLHUP);
	for (;;) {
		long result = attempt(f, argument);

		if (result != -EAGAIN)
			return result;
		int err = sleep_interruptible(deadline);

		if (err < 0)
			return err == -ETIMEDOUT ? -EAGAIN : err;
	}
}

int64_t file_deadline(struct file *f, uint32_t events, bool nonblock)
{
	if (nonblock || (f->flags & O_NONBLOCK))
		return 0;
	int64_t timeout = f->ops->timeout ? f->ops->timeout(f, events) : FOREVER;

	return timeout == FOREVER ? FOREVER : deadline_after(timeout);
}

static long try_read(struct file *f, void *io)
{
	return file_read(f, io);
}

static long try_write(struct file *f, void *io)
{
	return file_write(f, io);
}

/* A call with a timeout is not restarted after a handler, whatever SA_RESTART says. */
static ssize_t wait_for(struct file *f, uint32_t events, struct io *io,
			long (*attempt)(struct file *f, void *io))
{
	int64_t deadline = file_deadline(f, events, io->flags & IO_NONBLOCK);
	ssize_t done = file_wait(f, events, deadline, attempt, io);

	return done == -ERESTARTSYS && deadline != FOREVER ? -ERESTARTNOHAND : done;
}

ssize_t file_read_wait(struct file *f, struct io *dst)
{
	return wait_for(f, POLLIN, dst, try_read);
}

ssize_t file_write_some(struct file *f, struct io *src)
{
	return wait_for(f, POLLOUT, src, try_write);
}

bool file_write_continues(const struct file *f, const struct io *src)
{
	return f->waitq && !inode_is_regular(f->inode) && !(src->flags & IO_NONBLOCK) &&
	       !f->ops->per_vector;
}

ssize_t file_write_wait(struct file *f, struct io *src)
{
	ssize_t total = 0;

	do {
		ssize_t done = file_write_some(f, src);

		if (done <= 0)
			return total ?: done;
		total += done;
	} while (src->left && file_write_continues(f, src));
	return total;
}

uint32_t file_poll(struct file *f, uint32_t wanted)
{
	uint32_t ready = f->ops->poll ? f->ops->poll(f, wanted) : POLL_READABLE | POLL_WRITABLE;

	return ready & (wanted | POLLERR | POLLHUP);
}

ssize_t file_pread(struct file *f, void *buffer, size_t len, int64_t pos)
{
	struct io io = io_over(buffer, len, pos);

	return pos < 0 ? -EINVAL : file_read(f, &io);
}

int64_t file_seek(struct file *f, int64_t offset, int whence)
{
	if (whence < SEEK_SET || whence > SEEK_HOLE)
		return -EINVAL;
	if (!f->ops->seek)
		return -ESPIPE;
	HOLD(&f->pos_lock);
	f->pos = TRY(f->ops->seek(f, offset, whence));
	return f->pos;
}

int64_t file_seek_generic(struct file *f, int64_t offset, int whence)
{
	if (whence != SEEK_SET && whence != SEEK_CUR)
		TRY(dentry_refresh(f->path.dentry));
	int64_t size = f->inode->attr.size;

	if (whence == SEEK_DATA || whence == SEEK_HOLE) {
		if (offset < 0 || offset >= size)
			return -ENXIO;
		return whence == SEEK_DATA ? offset : size;
	}
	int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? f->pos : size;
	int64_t pos;

	return __builtin_add_overflow(base, offset, &pos) || pos < 0 ? -EINVAL : pos;
}

int64_t file_seek_nowhere(struct file *f, int64_t offset, int whence)
{
	return 0;
}

bool dir_emit(struct dir_cursor *c, const char *name, uint64_t ino, unsigned type, int64_t next)
{
	if (!c->emit(c, name, ino, type, next))
		return false;
	c->pos = next;
	return true;
}

bool dir_emit_dots(struct dir_cursor *c, const struct file *dir)
{
	const struct dentry *parent = dir->path.dentry->parent ?: dir->path.dentry;

	if (c->pos == 0 && !dir_emit(c, ".", dir->inode->attr.ino, DT_DIR, 1))
		return false;
	return c->pos != 1 || dir_emit(c, "..", parent->inode->attr.ino, DT_DIR, 2);
}

int file_readdir(struct file *f, struct dir_cursor *c)
{
	if (!f->ops->readdir)
		return -ENOTDIR;
	HOLD(&f->pos_lock);
	if (f->inode->dead)
		return -ENOENT;
	c->pos = f->pos;
	int err = f->ops->readdir(f, c);

	f->pos = c->pos;
	file_touch_accessed(f);
	notify_file(f, IN_ACCESS);
	return err;
}

int file_sync(struct file *f, bool data_only)
{
	return f->ops->sync ? f->ops->sync(f, data_only) : -EINVAL;
}

static bool allocate_mode_known(int mode)
{
	bool keeps_size = mode & FALLOC_FL_KEEP_SIZE;

	switch (mode & ~FALLOC_FL_KEEP_SIZE) {
	case 0:
	case FALLOC_FL_UNSHARE_RANGE:
	case FALLOC_FL_ZERO_RANGE:
		return true;
	case FALLOC_FL_PUNCH_HOLE:
		return keeps_size;
	case FALLOC_FL_COLLAPSE_RANGE:
	case FALLOC_FL_INSERT_RANGE:
		return !keeps_size;
	default:
		return false;
	}
}

static int check_allocate(const struct file *f, int mode, int64_t offset, int64_t len)
{
	if (offset < 0 || len <= 0)
		return -EINVAL;
	if (!allocate_mode_known(mode))
		return -EOPNOTSUPP;
	if (!f->writable)
		return -EBADF;
	if (S_ISFIFO(f->inode->attr.mode))
		return -ESPIPE;
	if (!inode_is_regular(f->inode))
		return inode_is_dir(f->inode) ? -EISDIR : -ENODEV;
	if (len > INT64_MAX - offset)
		return -EFBIG;
	return f->ops->allocate ? 0 : -EOPNOTSUPP;
}

int file_allocate(struct file *f, int mode, int64_t offset, int64_t len)
{
	TRY(check_allocate(f, mode, offset, len));
	HOLD(inode_attr_lock(f->inode));
	if (!(mode & FALLOC_FL_KEEP_SIZE))
		TRY(inode_check_growth(f->inode, offset + len));
	TRY(path_remove_privileges(&f->path, caller_cred()));
	TRY(f->ops->allocate(f, mode, offset, len));
	inode_touch_modified(f->inode);
	notify_file(f, IN_MODIFY);
	return 0;
}

int file_truncate(struct file *f, int64_t size, const struct cred *cred)
{
	if (size < 0 || !inode_is_regular(f->inode) || !f->writable)
		return -EINVAL;
	if (f->landlock_denied & LANDLOCK_TRUNCATE)
		return -EACCES;
	return path_resize(&f->path, cred, size, f);
}

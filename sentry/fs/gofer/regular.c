/* Open regular files. All opens of an inode share its descriptors, and give their own offsets. */
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sentry/fs/gofer/internal.h"
#include "sentry/sync/lock.h"
#include "sentry/vfs/caller.h"

static int request_fd(struct gofer_inode *gi, enum gofer_op op)
{
	SCOPED(call) struct call c = { 0 };

	/* Our own opens pass no other check, and a refusal by the gofer is logged as an alarm. */
	if (gi->flags & (op == GOFER_OPEN_READ ? GOFER_NODE_NO_READ : GOFER_NODE_NO_WRITE))
		return -EACCES;
	TRY(inode_call(&c, &gi->inode, op));
	return call_run_for_fd(&c);
}

/* Borrowed. */
static int reader_of_file(const struct gofer_inode *gi)
{
	return gi->remote_fd >= 0 ? gi->remote_fd : gi->fd;
}

/* A close waits for the file's server, so the cache must not keep one for the sandbox's end. */
static int open_remote(struct gofer_inode *gi)
{
	int fd = TRY(request_fd(gi, GOFER_OPEN_READ));

	if (gi->remote_fd < 0)
		gi->remote_fd = fd;
	else
		hostio_close_later(fd);
	return 0;
}

static int make_readable(struct gofer_inode *gi)
{
	if ((gi->flags & GOFER_NODE_READABLE) || gi->remote_fd >= 0)
		return 0;
	if (!(gi->flags & GOFER_NODE_LOCAL))
		return open_remote(gi);
	SCOPED(host_fd) int fd = TRY(request_fd(gi, GOFER_OPEN_READ));

	TRY(host_replace(fd, gi->fd));
	gi->flags |= GOFER_NODE_READABLE;
	return 0;
}

int gofer_sync_regular(struct inode *inode)
{
	SCOPED(host_fd) int fd = TRY(request_fd(gofer_inode(inode), GOFER_OPEN_READ));

	return UNLOCKED(host_sync(fd, false));
}

static bool is_in_memory(const struct gofer_inode *gi)
{
	struct statfs fs;

	return (gi->flags & GOFER_NODE_LOCAL) && host_statfs(gi->write_fd, &fs) == 0 &&
	       fs.f_type == TMPFS_MAGIC;
}

void gofer_close_writer(const struct gofer_inode *gi, int fd)
{
	if (gi->flags & GOFER_NODE_LOCAL)
		host_close(fd);
	else
		hostio_close_soon(fd);
}

static int open_for_writing(struct gofer_inode *gi)
{
	int fd = TRY(request_fd(gi, GOFER_OPEN_WRITE));

	if (gi->write_fd < 0)
		gi->write_fd = fd;
	else
		gofer_close_writer(gi, fd);
	/* The descriptor that we had would go on mapping the lower layer's file. */
	if ((gi->flags & GOFER_NODE_LAYERED) && !gi->copied_up)
		gi->flags &= ~(uint32_t)GOFER_NODE_READABLE;
	gi->copied_up = true;
	return 0;
}

static int writer_get(struct gofer_inode *gi)
{
	if (gi->write_fd < 0)
		TRY(open_for_writing(gi));
	gi->write_users++;
	gi->in_memory = gi->in_memory || (caller_payer() && is_in_memory(gi));
	return 0;
}

static void writer_put(struct gofer_inode *gi)
{
	if (--gi->write_users)
		return;
	gofer_close_writer(gi, gi->write_fd);
	gi->write_fd = -1;
}

int gofer_truncate(struct inode *inode, int64_t size)
{
	struct gofer_inode *gi = gofer_inode(inode);
	SCOPED(set_id) struct set_id before = gofer_set_id_before_write(inode);

	TRY(writer_get(gi));
	int result = UNLOCKED(host_truncate(gi->write_fd, size));

	writer_put(gi);
	gofer_keep_set_id(inode, before);
	return result;
}

static int fd_of(const struct file *f)
{
	const struct gofer_inode *gi = gofer_inode(f->inode);

	return f->writable ? gi->write_fd : reader_of_file(gi);
}

static ssize_t regular_read(struct file *f, struct io *dst)
{
	return hostio_read(fd_of(f), dst, dst->pos, 0);
}

/* The host finds the end, as processes outside may be appending too. */
static ssize_t append(struct file *f, struct io *src)
{
	ssize_t len = TRY(hostio_write(fd_of(f), src, 0, RWF_APPEND));

	IGNORE(gofer_refresh(f->inode));
	src->pos = f->inode->attr.size;
	return len;
}

/* Others may have appended since the VFS looked at the size. */
static ssize_t append_in_turn(struct file *f, struct io *src)
{
	HOLD(gofer_end_lock(f->inode->common));
	if (caller_limit(RLIMIT_FSIZE) == RLIM_INFINITY)
		return append(f, src);
	TRY(gofer_refresh(f->inode));
	src->pos = f->inode->attr.size;
	return file_write_within_limit(f, src, append);
}

static int prepay(struct file *f, int64_t offset, int64_t len)
{
	struct gofer_inode *gi = gofer_inode(f->inode);

	return gi->in_memory ? hostio_prepay(fd_of(f), offset, len, &gi->paid) : 0;
}

static int prepay_write(struct file *f, const struct io *src)
{
	if (!gofer_inode(f->inode)->in_memory || !(src->flags & IO_APPEND))
		return prepay(f, src->pos, (int64_t)src->left);
	TRY(gofer_refresh(f->inode));
	return prepay(f, f->inode->attr.size, (int64_t)src->left);
}

static ssize_t write_once(struct file *f, struct io *src)
{
	if (!(src->flags & IO_APPEND))
		return hostio_write(fd_of(f), src, src->pos, 0);
	return f->inode->common ? append_in_turn(f, src) : append(f, src);
}

static bool gained_space(const struct file *f, ssize_t result)
{
	return (result == -ENOSPC || result == -EDQUOT) && gofer_await_space(gofer_of(f->inode));
}

static ssize_t pay_and_write(struct file *f, struct io *src)
{
	TRY(prepay_write(f, src));
	ssize_t len = write_once(f, src);

	return gained_space(f, len) ? write_once(f, src) : len;
}

static ssize_t pay_and_append(struct file *f, struct io *src)
{
	HOLD(&gofer_inode(f->inode)->appending);
	return pay_and_write(f, src);
}

static ssize_t regular_write(struct file *f, struct io *src)
{
	OWN_CHANGE(f->path.dentry, IN_MODIFY | IN_ATTRIB);
	SCOPED(set_id) struct set_id before = gofer_set_id_before_write(f->inode);
	ssize_t len = src->flags & IO_APPEND ? pay_and_append(f, src) : pay_and_write(f, src);

	if (len >= 0)
		f->inode->attr.size = MAX(f->inode->attr.size, src->pos);
	gofer_keep_set_id(f->inode, before);
	return len;
}

static int64_t regular_seek(struct file *f, int64_t offset, int whence)
{
	if (whence == SEEK_DATA || whence == SEEK_HOLE)
		return UNLOCKED(host_seek(fd_of(f), offset, whence));
	return file_seek_generic(f, offset, whence);
}

static int regular_map(struct file *f, const struct map_request *request, struct map_grant *ret)
{
	struct gofer_inode *gi = gofer_inode(f->inode);

	if (request->shared && (ret->max_prot & PROT_WRITE)) {
		ret->fd = gi->write_fd;
		return 0;
	}
	TRY(make_readable(gi));
	ret->fd = reader_of_file(gi);
	return 0;
}

static int regular_sync(struct file *f, bool data_only)
{
	return UNLOCKED(host_sync(fd_of(f), data_only));
}

static int regular_allocate(struct file *f, int mode, int64_t offset, int64_t len)
{
	OWN_CHANGE(f->path.dentry, IN_MODIFY | IN_ATTRIB);
	SCOPED(set_id) struct set_id before = gofer_set_id_before_write(f->inode);

	TRY(mode & ~FALLOC_FL_KEEP_SIZE ? 0 : prepay(f, offset, len));
	int result = UNLOCKED(host_allocate(fd_of(f), mode, offset, len));

	if (gained_space(f, result))
		result = UNLOCKED(host_allocate(fd_of(f), mode, offset, len));
	gofer_keep_set_id(f->inode, before);
	return result ?: gofer_refresh(f->inode);
}

static void regular_release(struct file *f)
{
	struct gofer_inode *gi = gofer_inode(f->inode);

	if (--gi->opens == 0 && gi->remote_fd >= 0) {
		hostio_close_later(gi->remote_fd);
		gi->remote_fd = -1;
	}
	if (!f->writable)
		return;
	OWN_CHANGE(f->path.dentry, IN_CLOSE_WRITE);
	writer_put(gi);
}

static const struct file_ops regular_ops = {
	.read = regular_read,
	.write = regular_write,
	.seek = regular_seek,
	.map = regular_map,
	.sync = regular_sync,
	.allocate = regular_allocate,
	.release = regular_release,
	.object = &opened_file_object,
};

int gofer_open_regular(struct file *f)
{
	struct gofer_inode *gi = gofer_inode(f->inode);

	f->ops = &regular_ops;
	TRY(f->writable ? writer_get(gi) : make_readable(gi));
	gi->opens++;
	return 0;
}

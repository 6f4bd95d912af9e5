#include "sentry/fs/host.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <asm/termios.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sentry/fs/hostio.h"
#include "sentry/fs/objects.h"
#include "sentry/kernel/copy.h"
#include "sentry/sync/events.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

/* What a terminal that polls as writable takes without waiting. */
enum {
	TERMINAL_ROOM = 256
};

struct host_inode {
	struct inode inode;
	struct host_watch watch; /* its `events` are those still awaited */
	struct waitq changed;
	unsigned access;
	int number; /* the descriptor that its first process was given it as */
	bool is_terminal;
	bool must_poll;       /* the host cannot be told not to wait on this kind of file */
	struct mutex turn[2]; /* of readers and of writers, from their poll to their transfer */
};

static struct host_inode *host_inode(const struct inode *inode)
{
	return CONTAINER_OF(inode, struct host_inode, inode);
}

static int fd_of(const struct file *f)
{
	return host_inode(f->inode)->watch.fd;
}

static void stream_ready(struct host_watch *watch, uint32_t events)
{
	struct host_inode *hi = CONTAINER_OF(watch, struct host_inode, watch);
	uint32_t awaited = watch->events & ~(uint32_t)EPOLLONESHOT;

	watch->events = 0;
	if ((awaited & ~events) && !(events & (POLLERR | POLLHUP))) {
		watch->events = (awaited & ~events) | EPOLLONESHOT;
		host_watch_insist(watch);
	}
	waitq_wake(&hi->changed, events | (events & POLLIN ? POLLRDNORM : 0) |
					 (events & POLLOUT ? POLLWRNORM : 0));
}

/* One report at a time, so that a stream that nobody waits for causes no wake-ups. */
static void await(struct host_inode *hi, uint32_t events)
{
	if (!(events & ~hi->watch.events))
		return;
	hi->watch.events |= events | EPOLLONESHOT;
	host_watch_insist(&hi->watch);
}

static ssize_t move(struct host_inode *hi, struct io *io, uint32_t way, int flags)
{
	return (way == POLLIN ? hostio_read : hostio_write)(hi->watch.fd, io, -1, flags);
}

static ssize_t move_if_ready(struct host_inode *hi, struct io *io, uint32_t way)
{
	size_t room = hi->is_terminal ? TERMINAL_ROOM : PIPE_BUF;
	struct io part = *io;

	HOLD(&hi->turn[way == POLLOUT]);
	if (!host_poll(hi->watch.fd, way))
		return -EAGAIN;
	if (way == POLLOUT)
		part.left = MIN(part.left, room);
	return (ssize_t)io_advance(io, TRY(move(hi, &part, way, 0)));
}

static ssize_t transfer(struct file *f, struct io *io, uint32_t way)
{
	struct host_inode *hi = host_inode(f->inode);
	ssize_t done = hi->must_poll ? -EOPNOTSUPP : move(hi, io, way, RWF_NOWAIT);

	if (done == -EOPNOTSUPP) {
		hi->must_poll = true;
		done = move_if_ready(hi, io, way);
	}
	/* An edge-triggered epoll is owed a report after a short transfer too. */
	if (done == -EAGAIN || (done > 0 && io->left && !LIST_EMPTY(&hi->changed.waiters)))
		await(hi, way);
	return done;
}

static ssize_t stream_read(struct file *f, struct io *dst)
{
	return transfer(f, dst, POLLIN);
}

static ssize_t stream_write(struct file *f, struct io *src)
{
	return transfer(f, src, POLLOUT);
}

static uint32_t stream_poll(struct file *f, uint32_t wanted)
{
	uint32_t ways =
		(wanted & POLL_READABLE ? POLLIN : 0) | (wanted & POLL_WRITABLE ? POLLOUT : 0);
	uint32_t ready = host_poll(fd_of(f), POLL_READABLE | POLL_WRITABLE);

	if (!(ready & (POLLERR | POLLHUP)))
		await(host_inode(f->inode), (ways & ~ready) | POLLHUP);
	return ready;
}

static int terminal_get(int fd, struct task *t, unsigned request, gptr arg, size_t size)
{
	struct termios value = { 0 }; /* the larger of the two */

	TRY(host_terminal(fd, request, &value));
	return copy_out(t, arg, &value, size);
}

static int terminal_set(int fd, struct task *t, unsigned request, gptr arg, size_t size)
{
	struct termios value = { 0 };

	TRY(copy_in(t, &value, arg, size));
	return UNLOCKED(host_terminal(fd, request, &value));
}

static long terminal_ioctl(int fd, struct task *t, unsigned request, gptr arg)
{
	switch (request) {
	case TCGETS:
		return terminal_get(fd, t, request, arg, sizeof(struct termios));
	case TIOCGWINSZ:
		return terminal_get(fd, t, request, arg, sizeof(struct winsize));
	case TCSETS:
	case TCSETSW:
	case TCSETSF:
		return terminal_set(fd, t, request, arg, sizeof(struct termios));
	case TIOCSWINSZ:
		return terminal_set(fd, t, request, arg, sizeof(struct winsize));
	default:
		return -ENOTTY;
	}
}

static long stream_ioctl(struct file *f, struct task *t, unsigned request, gptr arg)
{
	if (request == FIONREAD) {
		int ready = TRY(host_bytes_ready(fd_of(f)));

		return COPY_OUT(t, arg, &ready);
	}
	return host_inode(f->inode)->is_terminal ? terminal_ioctl(fd_of(f), t, request, arg)
						 : -ENOTTY;
}

static const struct file_ops stream_ops = {
	.read = stream_read,
	.write = stream_write,
	.poll = stream_poll,
	.ioctl = stream_ioctl,
	.object = &stream_object,
};

/* The file that we were given has the inode as its data. One opened later has its own position. */
bool host_file_is_original(const struct file *f)
{
	return f->data;
}

static off_t offset_for(const struct file *f, const struct io *io)
{
	return host_file_is_original(f) && (io->flags & IO_OWN_POS) ? -1 : io->pos;
}

static ssize_t seekable_read(struct file *f, struct io *dst)
{
	return hostio_read(fd_of(f), dst, offset_for(f, dst), 0);
}

static ssize_t seekable_write(struct file *f, struct io *src)
{
	return hostio_write(fd_of(f), src, offset_for(f, src),
			    src->flags & IO_APPEND ? RWF_APPEND : 0);
}

static int64_t seekable_seek(struct file *f, int64_t offset, int whence)
{
	return host_file_is_original(f) ? host_seek(fd_of(f), offset, whence)
					: file_seek_generic(f, offset, whence);
}

static int seekable_map(struct file *f, const struct map_request *request, struct map_grant *ret)
{
	/* After a reopening for reading, the stub could still make the mapping writable. */
	if (request->shared && !f->writable && host_inode(f->inode)->access != O_RDONLY)
		return -ENODEV;
	ret->fd = fd_of(f);
	return inode_is_regular(f->inode) ? 0 : -ENODEV;
}

static int seekable_sync(struct file *f, bool data_only)
{
	return UNLOCKED(host_sync(fd_of(f), data_only));
}

static int seekable_allocate(struct file *f, int mode, int64_t offset, int64_t len)
{
	return UNLOCKED(host_allocate(fd_of(f), mode, offset, len));
}

/* Regular files, and devices such as /dev/null, which never make anyone wait. */
static const struct file_ops seekable_ops = {
	.read = seekable_read,
	.write = seekable_write,
	.seek = seekable_seek,
	.map = seekable_map,
	.sync = seekable_sync,
	.allocate = seekable_allocate,
	.object = &stream_object,
};

static void set_ops(struct file *f)
{
	struct host_inode *hi = host_inode(f->inode);
	bool is_stream = hi->is_terminal || host_seek(hi->watch.fd, 0, SEEK_CUR) < 0;

	f->ops = is_stream ? &stream_ops : &seekable_ops;
	f->waitq = is_stream ? &hi->changed : NULL;
}

static int host_reopen(struct file *f)
{
	unsigned access = host_inode(f->inode)->access;

	if (access != O_RDWR && access != (f->flags & O_ACCMODE))
		return -EACCES;
	set_ops(f);
	return 0;
}

static int host_refresh(struct dentry *d)
{
	struct stat st;

	TRY(UNLOCKED(host_stat(host_inode(d->inode)->watch.fd, &st)));
	hostio_take_stat(&d->inode->attr, &st);
	return 0;
}

/* The mode and the owner are the sandbox's own. */
static int host_setattr(struct dentry *d, const struct attr_change *change)
{
	if (!(change->mask & ATTR_SIZE))
		return 0;
	return UNLOCKED(host_truncate(host_inode(d->inode)->watch.fd, change->size));
}

static void host_destroy(struct inode *inode)
{
	struct host_inode *hi = host_inode(inode);

	host_watch_remove(&hi->watch);
	host_close(hi->watch.fd);
	heap_free(hi);
}

static const struct inode_ops host_inode_ops = {
	.open = host_reopen,
	.refresh = host_refresh,
	.setattr = host_setattr,
	.destroy = host_destroy,
};

/* A host socket serves as a byte stream only, and so it shows itself as a pipe. */
static int make_inode(int *fd, struct inode_spec spec, struct inode **ret)
{
	struct termios settings;
	struct stat st;

	TRY(host_stat(*fd, &st));
	if (S_ISDIR(st.st_mode) || S_ISLNK(st.st_mode))
		return -EBADF;
	struct host_inode *hi = NEW(struct host_inode);

	if (!hi)
		return -ENOMEM;
	spec.mode = (S_ISSOCK(st.st_mode) ? S_IFIFO : st.st_mode & S_IFMT) | S_IRUSR | S_IWUSR;
	spec.rdev = st.st_rdev;
	inode_init(&hi->inode, superblock_pseudo(PSEUDO_PIPE), &host_inode_ops, &spec);
	hostio_take_stat(&hi->inode.attr, &st);
	hi->is_terminal = S_ISCHR(st.st_mode) && host_terminal(*fd, TCGETS, &settings) == 0;
	hi->watch = (struct host_watch){ .fd = *fd, .ready = stream_ready };
	*fd = -1;
	*ret = &hi->inode;
	return 0;
}

static int make_path(struct inode *inode, struct path *ret)
{
	char name[sizeof("host:[18446744073709551615]")];

	snprintf(name, sizeof(name), "%s:[%lu]", S_ISFIFO(inode->attr.mode) ? "pipe" : "host",
		 inode->attr.ino);
	return path_pseudo(inode, name, ret);
}

int host_file_create(int fd, int number, uid_t uid, gid_t gid, struct file **ret)
{
	SCOPED(host_fd) int owned = fd;
	SCOPED(inode) struct inode *inode = NULL;
	SCOPED(path) struct path path = { 0 };
	unsigned flags = TRY(host_status_flags(fd)) & (O_ACCMODE | O_APPEND | ABI_O_LARGEFILE);

	TRY(make_inode(&owned, (struct inode_spec){ .uid = uid, .gid = gid }, &inode));
	host_inode(inode)->access = flags & O_ACCMODE;
	host_inode(inode)->number = number;
	TRY(make_path(inode, &path));
	TRY(file_pseudo(&path, &stream_ops, inode, flags, ret));
	set_ops(*ret);
	return 0;
}

int host_file_number(const struct file *f)
{
	return host_inode(f->inode)->number;
}

#include "sentry/fs/pipe.h"

#include <asm/ioctls.h>
#include <inttypes.h>

#include "sentry/fs/objects.h"
#include "sentry/kernel/copy.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/caller.h"

enum {
	DEFAULT_SLOTS = 16,
	SCANT_SLOTS = 2, /* with one, a write could wait though the pipe is nearly empty */
};

static const struct file_ops pipe_ops;

struct pipe *pipe_of(const struct file *f)
{
	return f->ops == &pipe_ops ? ((struct pipe_end *)f->data)->pipe : NULL;
}

void pipe_consume(struct pipe *p, size_t len)
{
	bool was_full = !pipe_free_slots(p);

	byteq_discard(&p->bytes, len);
	if (was_full && pipe_free_slots(p))
		waitq_wake(&p->waitq, POLL_WRITABLE);
}

int pipe_check_room(const struct pipe *p)
{
	if (!p->readers)
		return -EPIPE;
	return pipe_free_slots(p) ? 0 : -EAGAIN;
}

/* A packet ends the read, and what does not fit of it is lost. */
static ssize_t pipe_read(struct file *f, struct io *dst)
{
	struct pipe *p = pipe_of(f);
	size_t done = 0;
	bool packet = false;

	HOLD(&p->reading);
	if (!p->bytes.length)
		return p->writers ? -EAGAIN : 0;
	while (p->bytes.first && dst->left && !packet) {
		struct reader slot = byteq_chunk_bytes(p->bytes.first);
		size_t len = io_put(dst, slot.at, slot.left);

		packet = byteq_chunk_kind(p->bytes.first) == BYTEQ_PACKET;
		pipe_consume(p, packet ? slot.left : len);
		done += len;
	}
	return done;
}

/* What a write has beyond whole pages joins the last slot, if it fits there in one piece. */
static void merge_odd_bytes(struct pipe *p, struct io *src)
{
	size_t odd = (src->left + src->beyond) % BYTEQ_CHUNK;

	if (odd <= MIN(byteq_slack(&p->bytes), src->left) && !byteq_append(&p->bytes, src->at, odd))
		io_advance(src, odd);
}

static bool may_have(const struct charge *c, size_t slots, enum quota quota)
{
	return charge_fits(c, slots, caller_quota(quota)) ||
	       cred_capable(caller_cred(), CAP_SYS_RESOURCE) ||
	       cred_capable(caller_cred(), CAP_SYS_ADMIN);
}

bool pipe_may_fill(const struct pipe *p, size_t slots)
{
	return may_have(&p->filled, p->filled.amount + slots, QUOTA_PIPE_PAGES_FILLED);
}

static int fill_slots(struct pipe *p, struct io *src, enum byteq_kind kind)
{
	while (src->left) {
		size_t len = MIN(src->left, BYTEQ_CHUNK);

		TRY(pipe_check_room(p));
		TRY(pipe_may_fill(p, 1) ? byteq_push(&p->bytes, src->at, len, kind) : -ENOMEM);
		io_advance(src, len);
	}
	return 0;
}

static ssize_t pipe_write(struct file *f, struct io *src)
{
	struct pipe *p = pipe_of(f);
	size_t len = src->left;

	HOLD(&p->writing);
	if (!p->readers)
		return -EPIPE;
	merge_odd_bytes(p, src);
	int error = fill_slots(p, src, f->flags & O_DIRECT ? BYTEQ_PACKET : BYTEQ_OPEN);

	if (src->left == len)
		return error;
	waitq_wake(&p->waitq, POLL_READABLE);
	return len - src->left;
}

static uint32_t pipe_poll(struct file *f, uint32_t wanted)
{
	const struct pipe_end *end = f->data;
	const struct pipe *p = end->pipe;
	uint32_t events = 0;

	if (f->readable && p->bytes.length)
		events |= POLL_READABLE;
	if (f->readable && !p->writers && p->write_opens != end->quiet_until)
		events |= POLLHUP;
	if (f->writable && pipe_free_slots(p))
		events |= POLL_WRITABLE;
	if (f->writable && !p->readers)
		events |= POLLERR;
	return events;
}

static long pipe_ioctl(struct file *f, struct task *t, unsigned request, gptr arg)
{
	int32_t length = (int32_t)pipe_of(f)->bytes.length;

	return request == FIONREAD ? COPY_OUT(t, arg, &length) : -ENOTTY;
}

static bool may_grow(const struct pipe *p, size_t slots)
{
	if (slots * BYTEQ_CHUNK > PIPE_MAX_SIZE && !cred_capable(caller_cred(), CAP_SYS_RESOURCE))
		return false;
	return may_have(&p->slots, slots, QUOTA_PIPE_PAGES_SOFT);
}

static int resize(struct pipe *p, uint32_t size)
{
	size_t slots = 1;

	if (size > PIPE_SIZE_LIMIT)
		return -EINVAL;
	while (slots * BYTEQ_CHUNK < size)
		slots *= 2;
	if (slots > p->slots.amount && !may_grow(p, slots))
		return -EPERM;
	if (slots < p->bytes.chunks)
		return -EBUSY;
	charge_resize(&p->slots, slots);
	waitq_wake(&p->waitq, POLL_WRITABLE);
	return 0;
}

static long pipe_fcntl(struct file *f, int command, uint64_t arg)
{
	struct pipe *p = pipe_of(f);

	if (command == F_SETPIPE_SZ)
		TRY(resize(p, (uint32_t)arg));
	else if (command != F_GETPIPE_SZ)
		return -EINVAL;
	return p->slots.amount * BYTEQ_CHUNK;
}

static void pipe_release(struct file *f)
{
	struct pipe *p = pipe_of(f);

	heap_free(f->data);
	p->readers -= f->readable;
	p->writers -= f->writable;
	if (!p->readers && !p->writers) {
		inode_common(f->inode)->attached = NULL;
		f->waitq = NULL;
		byteq_clear(&p->bytes);
		charge_drop(&p->slots);
		charge_drop(&p->filled);
		heap_free(p);
	} else if (!p->readers || !p->writers) {
		waitq_wake(&p->waitq, ALL_EVENTS);
	}
}

static const struct file_ops pipe_ops = {
	.read = pipe_read,
	.write = pipe_write,
	.poll = pipe_poll,
	.ioctl = pipe_ioctl,
	.fcntl = pipe_fcntl,
	.release = pipe_release,
	.object = &pipe_end_object,
};

static int pipe_new(struct users *users, uid_t maker, struct pipe **ret)
{
	SCOPED(heap) struct pipe *p = NEW(struct pipe);

	if (!p)
		return -ENOMEM;
	TRY(user_charge(users, maker, HOLDING_PIPE_PAGES, DEFAULT_SLOTS, &p->slots));
	/* This cannot fail, now that the user is known. */
	BUG_ON(user_charge(users, maker, HOLDING_PIPE_PAGES_FILLED, 0, &p->filled) < 0);
	p->bytes.charge = &p->filled;
	if (!may_have(&p->slots, DEFAULT_SLOTS, QUOTA_PIPE_PAGES_SOFT))
		charge_resize(&p->slots, SCANT_SLOTS);
	*ret = MOVE(p);
	return 0;
}

int pipe_attach(struct file *f, struct users *users)
{
	SCOPED(heap) struct pipe_end *end = NEW(struct pipe_end);
	struct pipe *p = inode_common(f->inode)->attached;

	if (!end)
		return -ENOMEM;
	if (!p)
		TRY(pipe_new(users, f->cred->uid, &p));
	p->readers += f->readable;
	p->read_opens += f->readable;
	p->writers += f->writable;
	p->write_opens += f->writable;
	inode_common(f->inode)->attached = end->pipe = p;
	f->data = MOVE(end);
	f->ops = &pipe_ops;
	f->waitq = &p->waitq;
	return 0;
}

/* Neither poll nor a read can be waiting for this bit, so only opens are woken by it. */
#define PEER_OPENED POLLMSG

static int await_peer(struct pipe *p, const uint64_t *peer_opens)
{
	SCOPED(waiter) struct waiter w = { 0 };
	uint64_t before = *peer_opens;
	int error = 0;

	waiter_subscribe(&w, &p->waitq, PEER_OPENED);
	while (*peer_opens == before && !error)
		error = sleep_interruptible(FOREVER);
	return *peer_opens == before ? error : 0;
}

static int meet_peer(struct file *f)
{
	struct pipe_end *end = f->data;
	struct pipe *p = end->pipe;

	waitq_wake(&p->waitq, PEER_OPENED);
	if (!p->readers)
		return await_peer(p, &p->read_opens);
	if (!p->writers && !(f->flags & O_NONBLOCK))
		return await_peer(p, &p->write_opens);
	if (!p->writers)
		end->quiet_until = p->write_opens;
	return 0;
}

int fifo_open(struct file *f)
{
	bool named = f->inode->sb != superblock_pseudo(PSEUDO_PIPE);
	const struct pipe *p = inode_common(f->inode)->attached;

	if (!f->readable && !f->writable)
		return -EINVAL;
	if (named && !f->readable && f->flags & O_NONBLOCK && !(p && p->readers))
		return -ENXIO;
	TRY(pipe_attach(f, caller_users()));
	int error = named ? meet_peer(f) : 0;

	if (error)
		pipe_release(f);
	return error;
}

static int open_end(const struct path *path, unsigned flags, struct file **ret)
{
	static const struct file_ops unattached;
	SCOPED(file) struct file *f = NULL;

	TRY(file_pseudo(path, &unattached, NULL, flags, &f));
	TRY(pipe_attach(f, caller_users()));
	*ret = MOVE(f);
	return 0;
}

static int make_path(const struct cred *cred, struct path *ret)
{
	static const struct inode_ops no_ops;
	struct inode_spec spec = { S_IFIFO | S_IRUSR | S_IWUSR, cred->fsuid, cred->fsgid };
	struct inode *fresh = NEW(struct inode);
	char name[sizeof("pipe:[18446744073709551615]")];

	if (!fresh)
		return -ENOMEM;
	inode_init(fresh, superblock_pseudo(PSEUDO_PIPE), &no_ops, &spec);
	SCOPED(inode) struct inode *inode = fresh;

	snprintf(name, sizeof(name), "pipe:[%" PRIu64 "]", inode->attr.ino);
	return path_pseudo(inode, name, ret);
}

int pipe_create(unsigned flags, const struct cred *cred, struct file *ret[2])
{
	SCOPED(path) struct path path = { 0 };
	SCOPED(file) struct file *reader = NULL;

	TRY(make_path(cred, &path));
	TRY(open_end(&path, O_RDONLY | (flags & O_NONBLOCK), &reader));
	TRY(open_end(&path, O_WRONLY | flags, &ret[1]));
	ret[0] = MOVE(reader);
	return 0;
}

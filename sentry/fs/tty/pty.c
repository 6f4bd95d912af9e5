/* Pseudo-terminals: a terminal whose device is another open file, its master. */
#include <sys/sysmacros.h>

#include "sentry/fs/tty/devpts.h"
#include "sentry/fs/tty/pty_private.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/kernel/container.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/owner.h"
#include "sentry/vfs/vfs.h"

enum {
	KEYS_PER_TURN = 256
};

static struct pty *pty_of(struct tty *tty)
{
	return CONTAINER_OF(tty, struct pty, tty);
}

static bool is_abandoned(const struct pty *pty)
{
	return pty->was_opened && LIST_EMPTY(&pty->tty.files);
}

static uint32_t master_events(const struct pty *pty)
{
	const struct ldisc *ld = &pty->tty.ldisc;
	uint32_t events = is_abandoned(pty) ? POLLHUP : 0;

	if (pty->packets && ld->news)
		events |= POLLPRI | POLL_READABLE;
	if (ldisc_transmittable(ld))
		events |= POLL_READABLE;
	if (ldisc_can_receive(ld) && !pty->suspended)
		events |= POLL_WRITABLE;
	return events;
}

static void pty_changed(struct tty *tty)
{
	struct pty *pty = pty_of(tty);
	uint32_t events = master_events(pty), fresh = events & ~pty->seen_events;
	size_t output = ldisc_transmittable(&tty->ldisc);

	if (output > pty->seen_output)
		fresh |= POLL_READABLE;
	pty->seen_events = events;
	pty->seen_output = output;
	if (fresh)
		waitq_wake(&pty->waitq, fresh & POLLHUP ? ALL_EVENTS : fresh);
}

static int pty_admit(struct tty *tty)
{
	if (pty_of(tty)->locked || tty->disconnected)
		return -EIO;
	pty_of(tty)->was_opened = true;
	return 0;
}

static void pty_destroy(struct tty *tty)
{
	heap_free(pty_of(tty));
}

static const struct tty_device_ops pty_ops = { pty_admit, pty_changed, pty_destroy, &pty_object };

/* In packet mode a read gives news of the terminal, or else data behind a zero byte. */
static ssize_t master_read(struct file *f, struct io *dst)
{
	struct pty *pty = f->data;
	struct ldisc *ld = &pty->tty.ldisc;
	size_t room = dst->left;
	uint8_t news = pty->packets ? ld->news : TIOCPKT_DATA;

	if (!news && !ldisc_transmittable(ld))
		return is_abandoned(pty) ? -EIO : -EAGAIN;
	ld->news = 0;
	if (pty->packets)
		io_put(dst, &news, sizeof(news));
	if (!news)
		io_advance(dst, TRY(ldisc_transmit(ld, dst->at, dst->left)));
	tty_changed(&pty->tty);
	return room - dst->left;
}

static ssize_t type(struct pty *pty, const void *bytes, size_t len)
{
	ssize_t typed = ldisc_receive(&pty->tty.ldisc, bytes, len);

	tty_changed(&pty->tty);
	return typed;
}

static ssize_t type_piece(struct pty *pty, struct io *src)
{
	if (pty->suspended)
		return -EAGAIN;
	if (sleeper_current()->killed)
		return -EINTR;
	/* A long write of costly keys must not keep a checkpoint waiting. */
	if (task_current() && task_current()->container->rest_requests)
		return -ERESTARTSYS;
	return (ssize_t)io_advance(src,
				   TRY(type(pty, src->at, MIN(src->left, (size_t)KEYS_PER_TURN))));
}

/* One key can cost a pass over the whole line, so others get their turn between pieces. */
static ssize_t master_write(struct file *f, struct io *src)
{
	ssize_t total = 0, done;

	while ((done = type_piece(f->data, src)) > 0 && src->left) {
		total += done;
		kernel_give_way();
	}
	return done > 0 ? total + done : total ?: done;
}

static uint32_t master_poll(struct file *f, uint32_t wanted)
{
	return master_events(f->data);
}

static int set_switch(const struct tty_request *r, bool *setting)
{
	int32_t on;

	TRY(COPY_IN(r->task, &on, r->arg));
	if (!pty_of(r->tty)->packets)
		r->tty->ldisc.news = 0;
	*setting = on;
	tty_changed(r->tty);
	return 0;
}

static int open_peer(const struct tty_request *r)
{
	unsigned flags = r->arg.addr & (O_ACCMODE | O_NOCTTY | O_NONBLOCK | O_APPEND | O_PATH);
	SCOPED(file) struct file *f = NULL;
	struct task *t = r->task;

	TRY(vfs_open_granted(&pty_of(r->tty)->node, t->cred, flags, &f));
	return fd_add(t->files, f, r->arg.addr & O_CLOEXEC, task_rlimit(t, RLIMIT_NOFILE));
}

static int send_signal(const struct tty_request *r)
{
	int signal = (int)r->arg.addr;

	if (signal != SIGINT && signal != SIGQUIT && signal != SIGTSTP)
		return -EINVAL;
	tty_signal_foreground(r->tty, signal);
	return 0;
}

/* Here and in flow control, the master's input is the terminal's output. */
static int master_flush(const struct tty_request *r)
{
	if (r->arg.addr > TCIOFLUSH)
		return -EINVAL;
	ldisc_flush_device(&r->tty->ldisc, r->arg.addr != TCIFLUSH, r->arg.addr != TCOFLUSH);
	tty_changed(r->tty);
	return 0;
}

static int master_control_flow(const struct tty_request *r)
{
	struct pty *pty = pty_of(r->tty);

	if (r->arg.addr == TCOOFF || r->arg.addr == TCOON)
		pty->suspended = r->arg.addr == TCOOFF;
	else if (r->arg.addr == TCIOFF || r->arg.addr == TCION)
		type(pty, &ldisc_defaults.cc[r->arg.addr == TCIOFF ? VSTOP : VSTART], 1);
	else
		return -EINVAL;
	tty_changed(r->tty);
	return 0;
}

static long master_ioctl(struct file *f, struct task *t, unsigned request, gptr arg)
{
	struct pty *pty = f->data;
	const struct tty_request r = { &pty->tty, t, f, true, request, arg };

	switch (request) {
	case TIOCGPTN:
		return tty_reply(&r, minor(pty->tty.control.device));
	case TIOCGPTLCK:
		return tty_reply(&r, pty->locked);
	case TIOCSPTLCK:
		return set_switch(&r, &pty->locked);
	case TIOCGPKT:
		return tty_reply(&r, pty->packets);
	case TIOCPKT:
		return set_switch(&r, &pty->packets);
	case TIOCEXCL:
	case TIOCNXCL:
		pty->exclusive = request == TIOCEXCL;
		return 0;
	case TIOCGEXCL:
		return tty_reply(&r, pty->exclusive);
	case TIOCGPTPEER:
		return open_peer(&r);
	case TIOCSIG:
		return send_signal(&r);
	case FIONREAD:
		return tty_reply(&r, (int64_t)ldisc_transmittable(&pty->tty.ldisc));
	case TCFLSH:
		return master_flush(&r);
	case TCXONC:
		return master_control_flow(&r);
	default:
		return tty_ioctl(&r);
	}
}

static void master_fdinfo(struct file *f, struct writer *out)
{
	writer_printf(out, "tty-index:\t%u\n", minor(((struct pty *)f->data)->tty.control.device));
}

static void master_release(struct file *f)
{
	struct pty *pty = f->data;

	devpts_remove(&pty->node);
	path_drop(&pty->node);
	pty->tty.disconnected = true;
	tty_hang_up(&pty->tty);
	tty_put(&pty->tty);
}

static const struct file_ops master_ops = {
	.read = master_read,
	.write = master_write,
	.poll = master_poll,
	.ioctl = master_ioctl,
	.begin_async = file_default_owner,
	.fdinfo = master_fdinfo,
	.release = master_release,
	.object = &pty_master_object,
};

void pty_attach_master(struct pty *pty, struct file *f)
{
	pty->tty.control.device = path_inode(&pty->node)->attr.rdev;
	f->ops = &master_ops;
	f->waitq = &pty->waitq;
	f->data = pty;
}

int pty_create_disconnected(struct tty **ret)
{
	struct pty *pty = NEW(struct pty);

	if (!pty)
		return -ENOMEM;
	tty_init(&pty->tty, &pty_ops);
	pty->tty.disconnected = true;
	*ret = &pty->tty;
	return 0;
}

int ptmx_open(struct file *f)
{
	SCOPED(heap) struct pty *pty = NEW(struct pty);

	if (!pty)
		return -ENOMEM;
	tty_init(&pty->tty, &pty_ops);
	pty->locked = true;
	TRY(devpts_add(&f->path, f->cred, &pty->tty, &pty->node));
	pty_attach_master(MOVE(pty), f);
	return 0;
}

int pts_open(struct file *f)
{
	struct tty *tty = devpts_terminal(f->inode);

	return tty ? tty_open(tty, f) : -EIO;
}

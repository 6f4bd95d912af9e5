/* A terminal's life, and its open files. */
#include "sentry/fs/tty/tty.h"

#include "sentry/fs/tty/devpts.h"
#include "sentry/fs/tty/objects.h"
#include "sentry/kernel/container.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/owner.h"

#define VTIME_UNIT (100 * NS_PER_MS)

struct tty *tty_get(struct tty *tty)
{
	ref_get(&tty->ref);
	return tty;
}

void tty_put(struct tty *tty)
{
	if (!ref_put(&tty->ref))
		return;
	ldisc_release(&tty->ldisc);
	tty->ops->destroy(tty);
}

static void control_get(struct controlling_terminal *control)
{
	tty_get(CONTAINER_OF(control, struct tty, control));
}

static void control_put(struct controlling_terminal *control)
{
	tty_put(CONTAINER_OF(control, struct tty, control));
}

static const struct controlling_terminal_ops control_ops = { control_get, control_put };

struct tty *tty_controlling(const struct task *t)
{
	struct controlling_terminal *control = t ? process_terminal(t->process) : NULL;

	return control ? CONTAINER_OF(control, struct tty, control) : NULL;
}

void tty_signal_foreground(struct tty *tty, int signal)
{
	struct pid *foreground = tty->control.foreground;

	if (foreground && foreground->group)
		signal_group_kernel(foreground->group, signal);
}

static void raise_typed(struct ldisc *ld, int signal)
{
	tty_signal_foreground(CONTAINER_OF(ld, struct tty, ldisc), signal);
}

void tty_init(struct tty *tty, const struct tty_device_ops *ops)
{
	ref_init(&tty->ref);
	tty->ops = ops;
	tty->control.ops = &control_ops;
	tty->seen_writable = true;
	ldisc_init(&tty->ldisc, raise_typed);
}

void tty_changed(struct tty *tty)
{
	const struct ldisc *ld = &tty->ldisc;
	uint32_t events = 0;

	if (ld->received != tty->seen_received && ldisc_has_input(ld))
		events |= POLL_READABLE;
	if (ldisc_can_write(ld) && !tty->seen_writable)
		events |= POLL_WRITABLE;
	tty->seen_received = ld->received;
	tty->seen_writable = ldisc_can_write(ld);
	if (events)
		waitq_wake(&tty->waitq, events);
	tty->ops->changed(tty);
}

void tty_file_silence(struct file *f)
{
	if (f->owner)
		IGNORE(file_set_async(f, -1, false));
}

void tty_hang_up(struct tty *tty)
{
	struct tty_file *state;

	LIST_FOREACH(state, &tty->files, link)
		tty_file_silence(state->file);
	tty->hangups++;
	terminal_disconnect(&tty->control);
	ldisc_flush_input(&tty->ldisc);
	ldisc_set_termios(&tty->ldisc, &ldisc_defaults);
	waitq_wake(&tty->waitq, ALL_EVENTS);
	tty_changed(tty);
}

void tty_resize(struct tty *tty, struct abi_winsize window)
{
	if (!memcmp(&window, &tty->window, sizeof(window)))
		return;
	tty->window = window;
	tty_signal_foreground(tty, SIGWINCH);
}

static struct tty *tty_of(const struct file *f)
{
	return ((struct tty_file *)f->data)->tty;
}

static bool is_dead(const struct file *f)
{
	return ((struct tty_file *)f->data)->hangups != tty_of(f)->hangups;
}

/* Returns 0 at the end of the input. */
static long take_input(struct file *f, void *argument)
{
	struct tty *tty = tty_of(f);
	struct io *dst = argument;

	if (is_dead(f))
		return tty->disconnected ? -EIO : 0;
	size_t len = TRY(ldisc_read(&tty->ldisc, dst->at, dst->left));

	tty_changed(tty);
	return io_advance(dst, len);
}

/* Coming to rest must not cut a read short, as a signal does; so its bytes go back. */
static bool starts_over(struct file *f, struct io *dst, size_t done)
{
	const struct task *t = task_current();

	if (!t || !t->container->rest_requests ||
	    !ldisc_unread(&tty_of(f)->ldisc, dst->at - done, done))
		return false;
	dst->at -= done;
	dst->left += done;
	return true;
}

/* With VMIN set, VTIME is the longest pause between bytes, and does not run before the first. */
static ssize_t read_minimum(struct file *f, struct io *dst, size_t minimum, int64_t pause)
{
	int64_t deadline = FOREVER;
	size_t done = 0;

	while (done < minimum && dst->left) {
		long len = file_wait(f, POLLIN, deadline, take_input, dst);

		if (len == -ERESTARTSYS && starts_over(f, dst, done))
			return len;
		if (len <= 0)
			return done ? (ssize_t)done : len;
		done += len;
		deadline = pause ? deadline_after(pause) : FOREVER;
	}
	return done;
}

/* It does its own waiting, since the settings decide when a read has waited long enough. */
static ssize_t tty_read(struct file *f, struct io *dst)
{
	const struct abi_termios *termios = &tty_of(f)->ldisc.termios;
	size_t minimum = termios->lflag & ICANON ? 1 : termios->cc[VMIN];
	int64_t time = termios->cc[VTIME] * VTIME_UNIT;

	if (is_dead(f))
		return 0;
	TRY(tty_check_foreground(tty_of(f), SIGTTIN));
	if ((minimum || time) && (dst->flags & IO_NONBLOCK || f->flags & O_NONBLOCK))
		return take_input(f, dst);
	if (minimum)
		return read_minimum(f, dst, minimum, time);
	long len = file_wait(f, POLLIN, time ? task_deadline(task_current(), time) : 0, take_input,
			     dst);

	return len == -EAGAIN ? 0 : len;
}

static ssize_t tty_write(struct file *f, struct io *src)
{
	struct tty *tty = tty_of(f);

	if (is_dead(f))
		return -EIO;
	if (tty->ldisc.termios.lflag & TOSTOP)
		TRY(tty_check_foreground(tty, SIGTTOU));
	size_t len = TRY(ldisc_write(&tty->ldisc, src->at, src->left));

	tty_changed(tty);
	return io_advance(src, len);
}

static uint32_t tty_poll(struct file *f, uint32_t wanted)
{
	const struct ldisc *ld = &tty_of(f)->ldisc;

	if (is_dead(f))
		return POLL_READABLE | POLL_WRITABLE | POLLERR | POLLHUP;
	return (ldisc_can_read(ld) ? POLL_READABLE : 0) | (ldisc_can_write(ld) ? POLL_WRITABLE : 0);
}

static long tty_file_ioctl(struct file *f, struct task *t, unsigned request, gptr arg)
{
	if (is_dead(f))
		return request == TIOCSPGRP ? -ENOTTY : -EIO;
	return tty_ioctl(&(struct tty_request){ tty_of(f), t, f, false, request, arg });
}

static int tty_begin_async(struct file *f)
{
	struct pid *foreground = tty_of(f)->control.foreground;

	if (is_dead(f))
		return -ENOTTY;
	if (foreground && !(f->owner && f->owner->pid))
		return file_set_owner(f, foreground, F_OWNER_PGRP);
	return file_default_owner(f);
}

static void tty_release(struct file *f)
{
	SCOPED(tty) struct tty *tty = tty_of(f);

	LIST_REMOVE((struct tty_file *)f->data, link);
	heap_free(f->data);
	tty_changed(tty);
}

static const struct file_ops tty_ops = {
	.read = tty_read,
	.write = tty_write,
	.poll = tty_poll,
	.ioctl = tty_file_ioctl,
	.begin_async = tty_begin_async,
	.release = tty_release,
	.object = &tty_file_object,
};

static void acquire_if_free(struct tty *tty, struct process *p)
{
	if (process_leads_session(p) && !process_terminal(p) && !tty->control.session)
		terminal_acquire(&tty->control, p);
}

struct tty *tty_of_file(const struct file *f)
{
	return f->ops == &tty_ops ? tty_of(f) : NULL;
}

int tty_attach(struct tty *tty, struct file *f)
{
	struct tty_file *state = NEW(struct tty_file);

	if (!state)
		return -ENOMEM;
	*state = (struct tty_file){ tty_get(tty), tty->hangups, f };
	f->data = state;
	f->ops = &tty_ops;
	f->waitq = &tty->waitq;
	LIST_INSERT_HEAD(&tty->files, state, link);
	return 0;
}

int tty_open(struct tty *tty, struct file *f)
{
	if (tty->exclusive && !cred_capable(f->cred, CAP_SYS_ADMIN))
		return -EBUSY;
	TRY(tty->ops->open(tty));
	TRY(tty_attach(tty, f));
	if (!(f->flags & O_NOCTTY) && f->readable && task_current())
		acquire_if_free(tty, task_current()->process);
	tty_changed(tty);
	return 0;
}

int controlling_terminal_open(struct file *f)
{
	struct tty *tty = tty_controlling(task_current());

	return tty ? tty_open(tty, f) : -ENXIO;
}

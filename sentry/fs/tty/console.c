#include "sentry/fs/tty/console.h"

#include <sys/epoll.h>

#include "sentry/fs/tty/devpts.h"
#include "sentry/fs/tty/objects.h"
#include "sentry/host/fd.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"
#include "sentry/sync/heap.h"

/* Bytes that one side has given and the other has not taken yet. */
struct transit {
	uint8_t bytes[LDISC_INPUT_SIZE];
	size_t start, end;
};

struct console {
	struct tty tty;
	struct path node;
	struct host_watch watch;
	struct abi_winsize host_window; /* so that a size which the guest has set is left alone */
	struct transit in, out;
	uint64_t sent;
	struct waitq progress; /* of `sent` */
	bool pumping;
	bool is_containers;
};

static struct console *console_of(struct tty *tty)
{
	return CONTAINER_OF(tty, struct console, tty);
}

static size_t transit_length(const struct transit *t)
{
	return t->end - t->start;
}

static bool transit_fill(struct transit *t, ssize_t len)
{
	t->start = 0;
	t->end = (size_t)MAX(len, 0);
	return len > 0;
}

static bool transit_advance(struct transit *t, ssize_t len)
{
	t->start += (size_t)MAX(len, 0);
	return len > 0;
}

static bool pass_input(struct console *c)
{
	struct transit *in = &c->in;

	return transit_length(in) &&
	       transit_advance(
		       in, ldisc_receive(&c->tty.ldisc, in->bytes + in->start, transit_length(in)));
}

static bool pass_output(struct console *c)
{
	struct transit *out = &c->out;

	if (!transit_length(out) &&
	    !transit_fill(out, ldisc_transmit(&c->tty.ldisc, out->bytes, sizeof(out->bytes))))
		return false;
	ssize_t len = host_write(c->watch.fd, out->bytes + out->start, transit_length(out), -1, 0);

	c->sent += (size_t)MAX(len, 0);
	return transit_advance(out, len);
}

static void watch_host(struct console *c)
{
	uint32_t events =
		(transit_length(&c->in) ? 0 : EPOLLIN) | (transit_length(&c->out) ? EPOLLOUT : 0);

	if (events == c->watch.events)
		return;
	c->watch.events = events;
	host_watch_insist(&c->watch);
}

/* tty_changed() calls this, and is called by it. */
static void pump(struct tty *tty)
{
	struct console *c = console_of(tty);

	if (c->pumping || tty->disconnected)
		return;
	c->pumping = true;
	while (pass_input(c) || pass_output(c))
		continue;
	tty_changed(tty);
	c->pumping = false;
	watch_host(c);
	waitq_wake(&c->progress, ALL_EVENTS);
}

void console_follow_window(struct tty *tty)
{
	struct console *c = console_of(tty);
	struct abi_winsize window;

	if (host_terminal(c->watch.fd, TIOCGWINSZ, &window) < 0 ||
	    !memcmp(&window, &c->host_window, sizeof(window)))
		return;
	c->host_window = window;
	tty_resize(tty, window);
}

static void detach(struct console *c)
{
	c->tty.disconnected = true;
	host_watch_remove(&c->watch);
	devpts_remove(&c->node);
	path_drop(&c->node);
}

void console_disconnect(struct tty *tty)
{
	if (tty->disconnected)
		return;
	detach(console_of(tty));
	tty_hang_up(tty);
	waitq_wake(&console_of(tty)->progress, ALL_EVENTS);
}

static void on_host_ready(struct host_watch *watch, uint32_t events)
{
	struct console *c = CONTAINER_OF(watch, struct console, watch);
	SCOPED(tty) struct tty *tty = tty_get(&c->tty);

	if (events & (EPOLLHUP | EPOLLERR)) {
		console_disconnect(tty);
		return;
	}
	if ((events & EPOLLIN) && !transit_length(&c->in)) {
		/* The news of a resize takes a longer way than what is typed after it. */
		console_follow_window(tty);
		transit_fill(&c->in, host_read(watch->fd, c->in.bytes, sizeof(c->in.bytes), -1, 0));
	}
	pump(tty);
}

static size_t unsent(const struct console *c)
{
	return transit_length(&c->out) + ldisc_transmittable(&c->tty.ldisc);
}

void console_drain(struct tty *tty)
{
	struct console *c = console_of(tty);
	SCOPED(waiter) struct waiter w = { 0 };
	uint64_t goal = c->sent + unsent(c);

	waiter_subscribe(&w, &c->progress, ALL_EVENTS);
	while (!tty->disconnected && unsent(c) && c->sent < goal)
		sleep_uninterruptible(FOREVER);
}

const struct path *console_node(struct tty *tty)
{
	return &console_of(tty)->node;
}

void console_make_containers(struct tty *tty)
{
	console_of(tty)->is_containers = true;
}

bool console_is_containers(const struct tty *tty)
{
	return CONTAINER_OF(tty, struct console, tty)->is_containers && !tty->disconnected;
}

static int console_admit(struct tty *tty)
{
	return tty->disconnected ? -EIO : 0;
}

static void console_destroy(struct tty *tty)
{
	struct console *c = console_of(tty);

	if (!tty->disconnected)
		detach(c);
	host_close(c->watch.fd);
	heap_free(c);
}

static const struct tty_device_ops console_ops = { console_admit, pump, console_destroy,
						   &console_object };

int console_create(int fd, const struct path *ptmx, const struct cred *owner, struct tty **ret)
{
	struct console *c = NEW(struct console);

	if (!c) {
		host_close(fd);
		return -ENOMEM;
	}
	SCOPED(tty) struct tty *tty = &c->tty;

	tty_init(tty, &console_ops);
	c->watch = (struct host_watch){ fd, EPOLLIN, on_host_ready };
	tty->disconnected = true;
	TRY(devpts_add(ptmx, owner, tty, &c->node));
	tty->disconnected = false;
	tty->control.device = path_inode(&c->node)->attr.rdev;
	console_follow_window(tty);
	TRY(host_watch_set(&c->watch));
	*ret = MOVE(tty);
	return 0;
}

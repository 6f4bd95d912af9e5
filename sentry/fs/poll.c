#include "sentry/fs/poll.h"

#include "sentry/sync/events.h"
#include "sentry/sync/heap.h"

/* The reference keeps the queue alive if the descriptor is closed meanwhile. */
struct subscription {
	struct file *file;
	struct waiter waiter;
};

static struct file *polled_file(const struct fdtable *table, int fd)
{
	struct file *f = fd_peek(table, fd);

	return f && !file_is_path(f) ? f : NULL;
}

static int scan(const struct fdtable *table, struct abi_pollfd *fds, size_t count)
{
	int ready = 0;

	events_gather();
	for (struct abi_pollfd *p = fds; p < fds + count; p++) {
		struct file *f = polled_file(table, p->fd);

		if (f)
			p->revents = (uint16_t)(file_poll(f, p->events) & p->events);
		else
			p->revents = p->fd < 0 ? 0 : POLLNVAL;
		ready += p->revents != 0;
	}
	return ready;
}

static void subscribe(struct subscription *s, struct file *f, uint32_t events)
{
	if (!f || !f->waitq)
		return;
	s->file = file_get(f);
	waiter_subscribe(&s->waiter, f->waitq, events);
}

static void unsubscribe(struct subscription *s)
{
	waiter_drop(&s->waiter);
	file_drop(&s->file);
}

static int scan_until(const struct fdtable *table, struct abi_pollfd *fds, size_t count,
		      int64_t deadline)
{
	int ready, slept = 0;

	while (!(ready = scan(table, fds, count)) && !slept)
		slept = sleep_interruptible(deadline);
	return ready || slept == -ETIMEDOUT ? ready : -ERESTARTNOHAND;
}

int poll_descriptors(const struct fdtable *table, struct abi_pollfd *fds, size_t count,
		     int64_t deadline)
{
	int ready = scan(table, fds, count);

	if (ready)
		return ready;
	if (!deadline)
		return sleeper_current()->interrupted ? -ERESTARTNOHAND : 0;
	SCOPED(heap) struct subscription *all = heap_array(count, sizeof(*all));

	if (!all)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		subscribe(&all[i], polled_file(table, fds[i].fd), fds[i].events);
	ready = scan_until(table, fds, count, deadline);
	for (size_t i = 0; i < count; i++)
		unsubscribe(&all[i]);
	return ready;
}

#include "sentry/fs/epoll.h"

#include <inttypes.h>

#include "lib/writer.h"
#include "sentry/fs/epoll_private.h"
#include "sentry/sync/events.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/caller.h"

#define MODE_BITS ((uint32_t)(EPOLLET | EPOLLONESHOT | EPOLLEXCLUSIVE))
#define ALWAYS_WATCHED ((uint32_t)(EPOLLERR | EPOLLHUP))
#define EXCLUSIVE_BITS (ALWAYS_WATCHED | EPOLLIN | EPOLLOUT | EPOLLET | EPOLLEXCLUSIVE)

enum {
	MAX_CHAIN = 5
};

/*
 * Numbers each walk over the graph of instances, to wake or to measure it. An instance is visited
 * once in a walk, however many paths lead to it. Walks do not yield.
 */
static uint64_t walk;

static const struct file_ops epoll_ops;

static int compare_watches(const struct watch *a, const struct watch *b)
{
	return COMPARE(a->fd, b->fd) ?: COMPARE((uintptr_t)a->file, (uintptr_t)b->file);
}

RB_DEFINE(watch_tree, watch, in_tree, compare_watches)

struct epoll *epoll_of(const struct file *f)
{
	return f->ops == &epoll_ops ? f->data : NULL;
}

static void enqueue(struct watch *w)
{
	if (w->queued)
		return;
	w->queued = true;
	w->ep->ready_count++;
	TAILQ_INSERT_TAIL(&w->ep->ready, w, in_ready);
}

static void dequeue(struct watch *w)
{
	if (!w->queued)
		return;
	w->queued = false;
	w->ep->ready_count--;
	TAILQ_REMOVE(&w->ep->ready, w, in_ready);
}

static void announce(struct watch *w)
{
	static unsigned depth;

	enqueue(w);
	if (!depth)
		walk++;
	if (w->ep->visited == walk)
		return;
	w->ep->visited = walk;
	depth++;
	waitq_wake(&w->ep->waitq, POLL_READABLE);
	depth--;
}

static void on_event(struct waiter *waiter, uint32_t events);

/* The watch that a waiter belongs to, or NULL if it is someone else's. */
static struct watch *watch_of(struct waiter *waiter)
{
	return waiter->notify == on_event ? CONTAINER_OF(waiter, struct watch, on_event) : NULL;
}

static bool has_sleeper(const struct epoll *ep)
{
	const struct waiter *waiter;

	LIST_FOREACH(waiter, &ep->waitq.waiters, link)
		if (waiter->sleeper && waiter->sleeper->asleep && !waiter->sleeper->interrupted)
			return true;
	return false;
}

/*
 * Whether an exclusive watch ahead of this one has just woken a thread with these events. The
 * nearest answers for all, so that waking a queue takes one pass.
 */
static bool taken_by_another(struct watch *w, uint32_t events)
{
	struct waiter *at = &w->on_event;

	while ((at = LIST_PREV(at, &w->on_event.queue->waiters, waiter, link))) {
		const struct watch *other = watch_of(at);

		if (other && other->events & EPOLLEXCLUSIVE && other->on_event.events & events)
			return other->woke_thread;
	}
	return false;
}

static void on_event(struct waiter *waiter, uint32_t events)
{
	struct watch *w = watch_of(waiter);

	w->woke_thread = false;
	if (!(w->events & events & ~MODE_BITS))
		return;
	if (w->events & EPOLLEXCLUSIVE && !(events & ALWAYS_WATCHED)) {
		w->woke_thread = taken_by_another(w, events);
		if (w->woke_thread)
			return;
		w->woke_thread = has_sleeper(w->ep);
	}
	announce(w);
}

static void watch_destroy(struct watch *w)
{
	dequeue(w);
	waiter_drop(&w->on_event);
	waiter_drop(&w->on_close);
	RB_REMOVE(watch_tree, &w->ep->watches, w);
	charge_resize(&w->ep->watching, w->ep->watching.amount - 1);
	heap_free(w);
}

static void on_close(struct waiter *waiter, uint32_t events)
{
	watch_destroy(CONTAINER_OF(waiter, struct watch, on_close));
}

static uint32_t watch_poll(const struct watch *w, uint32_t hint)
{
	uint32_t wanted = w->events & ~MODE_BITS;

	return wanted ? file_poll(w->file, wanted | hint) : 0;
}

static void subscribe(struct watch *w, uint32_t events, uint64_t data)
{
	w->events = events;
	w->data = data;
	waiter_drop(&w->on_event);
	if (w->file->waitq)
		waiter_watch(&w->on_event, w->file->waitq, w->events & ~MODE_BITS, on_event);
}

static void watch_set(struct watch *w, struct abi_epoll_event event)
{
	subscribe(w, event.events | ALWAYS_WATCHED, event.data);
	if (watch_poll(w, 0))
		announce(w);
}

/* The most instances in a chain that runs down from `ep`; too many if it reaches `forbidden`. */
static int chain_below(struct epoll *ep, const struct epoll *forbidden)
{
	struct watch *w;

	if (ep == forbidden)
		return MAX_CHAIN;
	if (ep->visited == walk)
		return ep->chain;
	ep->visited = walk;
	ep->chain = 1;
	RB_FOREACH(w, watch_tree, &ep->watches)
		if (epoll_of(w->file))
			ep->chain = MAX(ep->chain, 1 + chain_below(epoll_of(w->file), forbidden));
	return ep->chain;
}

static int chain_above(struct epoll *ep)
{
	struct waiter *waiter;

	if (ep->visited == walk)
		return ep->chain;
	ep->visited = walk;
	ep->chain = 1;
	LIST_FOREACH(waiter, &ep->waitq.waiters, link)
		if (watch_of(waiter))
			ep->chain = MAX(ep->chain, 1 + chain_above(watch_of(waiter)->ep));
	return ep->chain;
}

static int check_nesting(struct epoll *outer, struct epoll *inner)
{
	walk++;
	int below = chain_below(inner, outer);

	walk++;
	return below + chain_above(outer) > MAX_CHAIN ? -ELOOP : 0;
}

static int watch_create(struct epoll *ep, struct file *f, int fd, struct watch **ret)
{
	if (epoll_of(f))
		TRY(check_nesting(ep, epoll_of(f)));
	if (!charge_fits(&ep->watching, ep->watching.amount + 1, caller_quota(QUOTA_EPOLL_WATCHES)))
		return -ENOSPC;
	struct watch *w = NEW(struct watch);

	if (!w)
		return -ENOMEM;
	*w = (struct watch){ .ep = ep, .file = f, .fd = fd };
	RB_INSERT(watch_tree, &ep->watches, w);
	charge_resize(&ep->watching, ep->watching.amount + 1);
	waiter_watch(&w->on_close, &f->closed, ALL_EVENTS, on_close);
	*ret = w;
	return 0;
}

static int watch_add(struct epoll *ep, struct file *f, int fd, struct abi_epoll_event event)
{
	struct watch *w;

	TRY(watch_create(ep, f, fd, &w));
	watch_set(w, event);
	return 0;
}

/* Two streams of a snapshot may have become one. */
int epoll_restore_watch(const struct watch *saved)
{
	struct watch *w = RB_FIND(watch_tree, &saved->ep->watches, (struct watch *)saved);

	if (w)
		return 0;
	TRY(watch_create(saved->ep, saved->file, saved->fd, &w));
	subscribe(w, saved->events, saved->data);
	if (saved->queued)
		enqueue(w);
	return 0;
}

struct watch *epoll_next_watch(struct epoll *ep, struct watch *after)
{
	return after ? RB_NEXT(watch_tree, NULL, after) : RB_MIN(watch_tree, &ep->watches);
}

static bool exclusion_allowed(int operation, const struct file *f, uint32_t events)
{
	return operation == EPOLL_CTL_ADD && !epoll_of(f) && !(events & ~EXCLUSIVE_BITS);
}

int epoll_control(struct file *instance, int operation, struct file *f, int fd,
		  struct abi_epoll_event event)
{
	struct epoll *ep = epoll_of(instance);

	if (!f->ops->poll)
		return -EPERM;
	/* As in a kernel that cannot suspend. */
	event.events &= ~(uint32_t)EPOLLWAKEUP;
	if (!ep || f == instance ||
	    (event.events & EPOLLEXCLUSIVE && !exclusion_allowed(operation, f, event.events)))
		return -EINVAL;
	struct watch *w =
		RB_FIND(watch_tree, &ep->watches, &((struct watch){ .file = f, .fd = fd }));

	if (operation == EPOLL_CTL_ADD)
		return w ? -EEXIST : watch_add(ep, f, fd, event);
	if (operation != EPOLL_CTL_MOD && operation != EPOLL_CTL_DEL)
		return -EINVAL;
	if (!w)
		return -ENOENT;
	if (operation == EPOLL_CTL_DEL)
		watch_destroy(w);
	else if (w->events & EPOLLEXCLUSIVE)
		return -EINVAL;
	else
		watch_set(w, event);
	return 0;
}

static size_t ready_bound(struct epoll *ep)
{
	while (ep->ready_count && !watch_poll(TAILQ_FIRST(&ep->ready), POLL_PEEK))
		dequeue(TAILQ_FIRST(&ep->ready));
	return ep->ready_count;
}

size_t epoll_refresh(struct epoll *ep)
{
	events_gather();
	return ready_bound(ep);
}

/* A level-triggered watch goes to the back of the list, so that all get their turn. */
size_t epoll_collect(struct epoll *ep, struct abi_epoll_event *events, size_t room)
{
	size_t count = 0;

	for (size_t left = ep->ready_count; left && count < room; left--) {
		struct watch *w = TAILQ_FIRST(&ep->ready);
		uint32_t ready = watch_poll(w, 0);

		dequeue(w);
		if (!ready)
			continue;
		events[count++] = (struct abi_epoll_event){ ready, w->data };
		if (w->events & EPOLLONESHOT)
			w->events &= MODE_BITS;
		else if (!(w->events & EPOLLET))
			enqueue(w);
	}
	return count;
}

struct file *epoll_watched_file(struct epoll *ep, int fd, uint32_t nth)
{
	struct watch *w = RB_NFIND(watch_tree, &ep->watches, &(struct watch){ .fd = fd });

	for (; w && w->fd == fd; w = RB_NEXT(watch_tree, &ep->watches, w))
		if (!nth--)
			return w->file;
	return NULL;
}

static uint32_t epoll_poll(struct file *f, uint32_t wanted)
{
	return ready_bound(f->data) ? POLL_READABLE : 0;
}

static void epoll_fdinfo(struct file *f, struct writer *out)
{
	struct watch *w;

	RB_FOREACH(w, watch_tree, &epoll_of(f)->watches)
		writer_printf(out,
			      "tfd: %8d events: %8x data: %16" PRIx64 "  pos:%" PRIi64
			      " ino:%" PRIx64 " sdev:%" PRIx64 "\n",
			      w->fd, w->events, w->data, w->file->pos, w->file->inode->attr.ino,
			      w->file->inode->attr.dev);
}

static void epoll_release(struct file *f)
{
	struct epoll *ep = f->data;

	while (!RB_EMPTY(&ep->watches))
		watch_destroy(RB_ROOT(&ep->watches));
	charge_drop(&ep->watching);
	heap_free(ep);
}

static const struct file_ops epoll_ops = {
	.poll = epoll_poll,
	.seek = file_seek_nowhere,
	.fdinfo = epoll_fdinfo,
	.release = epoll_release,
	.no_pread = true,
	.object = &epoll_object,
};

int epoll_attach(struct file *f, struct users *users)
{
	SCOPED(heap) struct epoll *ep = NEW(struct epoll);

	if (!ep)
		return -ENOMEM;
	TRY(user_charge(users, f->cred->uid, HOLDING_EPOLL_WATCHES, 0, &ep->watching));
	TAILQ_INIT(&ep->ready);
	f->ops = &epoll_ops;
	f->waitq = &ep->waitq;
	f->data = MOVE(ep);
	return 0;
}

int epoll_open(struct file **ret)
{
	static const struct file_ops unattached;
	SCOPED(file) struct file *f = NULL;

	TRY(file_anonymous("[eventpoll]", &unattached, NULL, O_RDWR, &f));
	TRY(epoll_attach(f, caller_users()));
	*ret = MOVE(f);
	return 0;
}

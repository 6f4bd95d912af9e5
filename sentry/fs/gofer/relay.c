/*
 * Passing the host's changes on to the guest's inotify watches.
 *
 * The VFS reports the guest's own changes, and the host reports them again. So each is made within
 * an `own_change`: the queue is read before it, and what it holds afterwards about that name is
 * dropped. Our descriptors close at any time, though, so IN_CLOSE_WRITE is passed on only for a
 * file that the host was seen to change.
 */
#include <sys/epoll.h>

#include "lib/log.h"
#include "sentry/fs/gofer/queue.h"
#include "sentry/sync/events.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/user.h"

#define HOST_COOKIES 0x80000000U /* keeps them apart from the guest's */

enum {
	MAX_DIRTY = 512,
	WATCHES_PER_USER = 32768,
};

struct relayed {
	RB_ENTRY(relayed) link;
	int number;
	struct gofer_inode *inode; /* borrowed */
	struct budget *budget;     /* pays for the events */
	struct charge charge;      /* to the first who watched it */
};

struct relay {
	struct host_watch queue;
	RB_HEAD(relayed_tree, relayed) watches;
	size_t count;
	struct users watchers;
	uint64_t dirty[MAX_DIRTY]; /* digests of the names that the host changed last */
	size_t next_dirty;
	bool lost_directory;
};

static int compare_watches(const struct relayed *a, const struct relayed *b)
{
	return COMPARE(a->number, b->number) ?: COMPARE((uintptr_t)a->inode, (uintptr_t)b->inode);
}

RB_DEFINE(relayed_tree, relayed, link, compare_watches)

/* Returns whether the name was dirty. */
static bool set_dirty(struct relay *r, const struct inode *inode, const char *name, bool dirty)
{
	uint64_t sum = name_digest(inode, name, SPELLING_EXACT);

	for (size_t i = 0; i < ARRAY_SIZE(r->dirty); i++) {
		if (r->dirty[i] == sum) {
			r->dirty[i] = dirty ? sum : 0;
			return true;
		}
	}
	if (dirty)
		r->dirty[r->next_dirty++ % ARRAY_SIZE(r->dirty)] = sum;
	return false;
}

static bool is_about(const struct dentry *d, const struct inode *inode, const char *name)
{
	if (!name)
		return d->inode == inode;
	return d->parent && d->parent->inode == inode && !strcmp(d->name, name);
}

static bool is_own(const struct inode *inode, const struct host_event *event)
{
	const struct own_change *change;

	LIST_FOREACH(change, &gofer_fs(inode->sb)->own_changes, link) {
		if ((change->mask & event->mask) && is_about(change->dentry, inode, event->name))
			return true;
	}
	return false;
}

/* Our descriptor keeps the host from sending IN_DELETE_SELF. */
static void check_deleted(struct gofer_inode *gi)
{
	if ((gi->flags & GOFER_NODE_LOCAL) && gofer_refresh(&gi->inode) == 0)
		notify_released(&gi->inode);
}

static void deliver(struct relay *r, struct gofer_inode *gi, const struct host_event *event)
{
	const uint32_t dirtying = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_MOVED_TO;
	struct inode *inode = &gi->inode;

	if (is_own(inode, event) || (event->mask & (IN_IGNORED | IN_UNMOUNT)))
		return;
	if ((event->mask & IN_CLOSE_WRITE) && !set_dirty(r, inode, event->name, false))
		return;
	if (event->mask & IN_ISDIR)
		r->lost_directory |= !!(event->mask & (IN_DELETE | IN_MOVED_TO));
	else if (event->mask & dirtying)
		set_dirty(r, inode, event->name, true);
	notify_entry(inode, event->name, event->mask, false,
		     event->cookie ? event->cookie | HOST_COOKIES : 0);
	if (!event->name && (event->mask & IN_ATTRIB))
		check_deleted(gi);
}

static void look_at_directory(struct relay *r, struct gofer_inode *gi,
			      const struct host_event *event)
{
	if (inode_is_dir(&gi->inode))
		check_deleted(gi);
}

/* Visits the watches of the event's number, or all if it has none. Any may end meanwhile. */
static void visit(struct relay *r, const struct host_event *event,
		  void (*action)(struct relay *, struct gofer_inode *, const struct host_event *))
{
	struct budget *ours = heap_budget();
	struct relayed key = { .number = event->number };

	for (const struct relayed *w; (w = RB_NFIND(relayed_tree, &r->watches, &key));) {
		if (event->number >= 0 && w->number != event->number)
			break;
		SCOPED(inode) struct inode *held = inode_get(&w->inode->inode);

		key = (struct relayed){ .number = w->number, .inode = w->inode + 1 };
		heap_charge_to(w->budget);
		action(r, gofer_inode(held), event);
	}
	heap_charge_to(ours);
}

static void take_event(void *relay, const struct host_event *event)
{
	visit(relay, event, deliver);
}

static void drain(struct relay *r)
{
	queue_drain(r->queue.fd, take_event, r);
	if (r->lost_directory)
		visit(r, &(struct host_event){ -1 }, look_at_directory);
	r->lost_directory = false;
}

static void on_events(struct host_watch *queue, uint32_t events)
{
	drain(CONTAINER_OF(queue, struct relay, queue));
}

static bool is_watched(const struct dentry *d)
{
	return (d->inode && gofer_inode(d->inode)->relayed) ||
	       (d->parent && d->parent->inode && gofer_inode(d->parent->inode)->relayed);
}

void own_change_begin(struct own_change *change, struct dentry *d, uint32_t mask)
{
	struct relay *r = gofer_fs(d->sb)->gofer->relay;

	if (is_watched(d))
		drain(r);
	if (is_watched(d) && (mask & IN_CLOSE_WRITE)) {
		set_dirty(r, d->inode, NULL, false);
		set_dirty(r, d->parent ? d->parent->inode : NULL, d->name, false);
	}
	*change = (struct own_change){ .dentry = d, .mask = mask };
	LIST_INSERT_HEAD(&gofer_fs(d->sb)->own_changes, change, link);
}

void own_change_drop(struct own_change *change)
{
	if (is_watched(change->dentry))
		drain(gofer_fs(change->dentry->sb)->gofer->relay);
	LIST_REMOVE(change, link);
}

static int open_relay(struct gofer *g)
{
	SCOPED(heap) struct relay *r = NEW(struct relay);
	SCOPED(host_fd) int fd = TRY(r ? queue_open(g, GOFER_QUEUE_CHANGES) : -ENOMEM);

	if (g->relay)
		return 0;
	r->queue = (struct host_watch){ .fd = fd, .events = EPOLLIN, .ready = on_events };
	TRY(host_watch_set(&r->queue));
	fd = -1;
	g->relay = MOVE(r);
	return 0;
}

void relay_destroy(struct relay *r)
{
	if (!r)
		return;
	host_watch_remove(&r->queue);
	host_close(r->queue.fd);
	heap_free(r);
}

static bool has_room(struct relay *r, uid_t watcher)
{
	return r->count < GOFER_MAX_CHANGE_WATCHES &&
	       user_has_room(&r->watchers, watcher, HOLDING_HOST_WATCHES, 1, WATCHES_PER_USER);
}

static int add_watch(struct gofer *g, struct gofer_inode *gi, uid_t watcher)
{
	SCOPED(heap) struct relayed *w = NEW(struct relayed);
	SCOPED(charge) struct charge charge = { 0 };

	if (!w || !has_room(g->relay, watcher) ||
	    user_charge(&g->relay->watchers, watcher, HOLDING_HOST_WATCHES, 1, &charge) < 0)
		return -ENOSPC;
	w->number = TRY(queue_watch(&gi->inode, GOFER_QUEUE_CHANGES));
	/* Through another mount the file may have been watched before, and have older events. */
	drain(g->relay);
	if (gi->relayed) {
		gofer_unwatch(g, GOFER_QUEUE_CHANGES, w->number);
		return 0;
	}
	w->inode = gi;
	w->budget = heap_budget();
	w->charge = charge;
	charge.user = NULL;
	gi->relayed = MOVE(w);
	RB_INSERT(relayed_tree, &g->relay->watches, gi->relayed);
	g->relay->count++;
	return 0;
}

int relay_watch(struct inode *inode, uid_t watcher)
{
	struct gofer *g = gofer_of(inode);

	if (gofer_inode(inode)->relayed || (!inode_is_dir(inode) && !inode_is_regular(inode)))
		return 0;
	int result = (g->relay ? 0 : open_relay(g)) ?: add_watch(g, gofer_inode(inode), watcher);

	/* Programs know to poll when they are out of watches. */
	if (result == -EMFILE)
		log_unsupported("inotify on a mount, while the host has no instance to spare");
	return result == -EMFILE || result == -ENFILE ? -ENOSPC : result;
}

void relay_unwatch(struct inode *inode)
{
	SCOPED(heap) struct relayed *w = MOVE(gofer_inode(inode)->relayed);
	struct gofer *g = gofer_of(inode);

	if (!w)
		return;
	RB_REMOVE(relayed_tree, &g->relay->watches, w);
	g->relay->count--;
	charge_drop(&w->charge);
	gofer_unwatch(g, GOFER_QUEUE_CHANGES, w->number);
}

/* The cache of names. Changes to directories are in dentry_ops.c. */
#include "sentry/sync/heap.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/private.h"

enum {
	UNUSED_LEAST = 16384,
	UNUSED_MOST = 65536,
	BUDGET_PER_UNUSED = 16384, /* bytes; with what it pins on the host, a name takes 2 KiB */
	SPARED_PER_EVICTION = 15,
	RECLAIM_BATCH = 256
};

struct dentry_name {
	struct dentry_name *older;
	char text[];
};

/* Cached leaves that nobody holds, oldest first. A child counts as a user of its parent. */
static TAILQ_HEAD(, dentry) unused = TAILQ_HEAD_INITIALIZER(unused);
static size_t unused_count;

static int compare_names(const struct dentry *a, const struct dentry *b)
{
	return COMPARE(a->name_len, b->name_len) ?: memcmp(a->name, b->name, a->name_len);
}

RB_DEFINE(dentry_tree, dentry, sibling, compare_names)

static struct dentry *allocate(struct superblock *sb, const char *name, struct inode *inode)
{
	size_t len = strlen(name);
	struct dentry *d = heap_alloc(sizeof(*d) + len + 1);

	if (!d && dentries_reclaim(RECLAIM_BATCH))
		d = heap_alloc(sizeof(*d) + len + 1);
	if (!d)
		return NULL;
	d->users = 1;
	d->sb = sb;
	d->inode = inode ? inode_get(inode) : NULL;
	d->name = memcpy(d->first_name, name, len);
	d->name_len = len;
	return d;
}

struct dentry *dentry_alone(struct inode *inode, const char *name)
{
	return allocate(inode->sb, name, inode);
}

struct dentry *dentry_uncached(struct dentry *parent, const char *name, struct inode *inode)
{
	SCOPED(dentry) struct dentry *held = dentry_get(parent);
	struct dentry *d = allocate(parent->sb, name, inode);

	if (d)
		d->parent = MOVE(held);
	return d;
}

static void cache(struct dentry *d)
{
	BUG_ON(RB_INSERT(dentry_tree, &d->parent->children, d));
	d->cached = true;
	if (d->inode && !d->inode->name)
		d->inode->name = d;
}

static void uncache(struct dentry *d)
{
	if (d->cached)
		RB_REMOVE(dentry_tree, &d->parent->children, d);
	if (d->inode && d->inode->name == d)
		d->inode->name = NULL;
	d->cached = false;
}

static void free_old_names(const struct dentry *d)
{
	while (!d->asking && d->renamed && d->renamed->older) {
		struct dentry_name *old = d->renamed->older;

		d->renamed->older = old->older;
		heap_free(old);
	}
}

/* Returns the parent, whose reference is now the caller's. */
static struct dentry *destroy(struct dentry *d)
{
	struct dentry *parent = d->parent;

	uncache(d);
	if (d->inode) {
		notify_released(d->inode);
		inode_put(d->inode);
	}
	heap_free(d->renamed);
	heap_free(d);
	return parent;
}

struct dentry *dentry_get(struct dentry *d)
{
	if (d->users++ == 0 && !d->kept) {
		TAILQ_REMOVE(&unused, d, unused);
		unused_count--;
		d->sb->unused_names--;
	}
	d->kept = false;
	return d;
}

static bool worth_keeping(const struct dentry *d)
{
	if (!d->cached || (d->sb->type->flags & FS_NO_CACHE) || !d->sb->active)
		return false;
	/* A negative parent is being looked up, and was primed ahead of its own answer. */
	return d->parent->cached || !d->parent->parent || !d->parent->inode;
}

static void keep(struct dentry *d)
{
	d->kept = d->inode && d->inode->name_holders && d->inode->name == d;
	if (d->kept)
		return;
	TAILQ_INSERT_TAIL(&unused, d, unused);
	unused_count++;
	d->sb->unused_names++;
}

void dentry_put(struct dentry *d)
{
	while (d && --d->users == 0) {
		if (worth_keeping(d)) {
			keep(d);
			return;
		}
		d = destroy(d);
	}
}

void inode_hold_name(struct inode *inode)
{
	inode->name_holders++;
}

void inode_release_name(struct inode *inode)
{
	if (--inode->name_holders || !inode->name || !inode->name->kept)
		return;
	if (inode->name->sb->active)
		keep(inode->name);
	else
		dentry_put(dentry_get(inode->name));
}

/*
 * A program that goes round a tree which does not quite fit would find no name cached if the oldest
 * always went: that is the very one that it needs next.
 */
static struct dentry *next_to_evict(void)
{
	for (unsigned i = 0; i < SPARED_PER_EVICTION; i++) {
		struct dentry *oldest = TAILQ_FIRST(&unused);

		TAILQ_REMOVE(&unused, oldest, unused);
		TAILQ_INSERT_TAIL(&unused, oldest, unused);
	}
	return TAILQ_FIRST(&unused);
}

size_t dentries_reclaim(size_t count)
{
	size_t done = 0;

	for (; done < count && !TAILQ_EMPTY(&unused); done++)
		dentry_put(destroy(dentry_get(next_to_evict())));
	return done;
}

/* All are held before any is put, since that may yield. */
void dentries_reclaim_all_of(const struct superblock *sb)
{
	TAILQ_HEAD(, dentry) held = TAILQ_HEAD_INITIALIZER(held);

	for (struct dentry *d = TAILQ_FIRST(&unused), *next; sb->unused_names; d = next) {
		next = TAILQ_NEXT(d, unused);
		if (d->sb != sb)
			continue;
		dentry_get(d);
		TAILQ_INSERT_TAIL(&held, d, unused);
	}
	for (struct dentry *d; (d = TAILQ_FIRST(&held)); dentry_put(d))
		TAILQ_REMOVE(&held, d, unused);
}

static void trim_cache(void)
{
	size_t affordable = heap_budget()->limit / BUDGET_PER_UNUSED;
	size_t bound = MIN(MAX(affordable, (size_t)UNUSED_LEAST), (size_t)UNUSED_MOST);

	if (unused_count > bound)
		dentries_reclaim(unused_count - bound);
}

static struct dentry *first_leaf(struct dentry *d)
{
	while (!RB_EMPTY(&d->children))
		d = RB_MIN(dentry_tree, &d->children);
	return d;
}

/* Visits children before their parents, each of which the next child to visit keeps alive. */
static void prune_below(struct dentry *top)
{
	struct dentry *d = dentry_get(first_leaf(top));

	while (d != top) {
		struct dentry *sibling = RB_NEXT(dentry_tree, &d->parent->children, d);
		struct dentry *next = dentry_get(sibling ? first_leaf(sibling) : d->parent);

		if (d->users == 1)
			uncache(d);
		dentry_put(d);
		d = next;
	}
	dentry_put(d);
}

void dentry_invalidate(struct dentry *d)
{
	SCOPED(dentry) struct dentry *held = dentry_get(d);

	uncache(d);
	prune_below(d);
}

struct dentry *dentry_find(struct dentry *parent, const char *name)
{
	size_t len = strlen(name);

	for (struct dentry *d = RB_ROOT(&parent->children); d;) {
		int order = COMPARE(len, d->name_len) ?: memcmp(name, d->name, len);

		if (!order)
			return d;
		d = order < 0 ? RB_LEFT(d, sibling) : RB_RIGHT(d, sibling);
	}
	return NULL;
}

struct dentry *dentry_prime(struct dentry *parent, const char *name, struct inode *inode,
			    uint64_t stamp)
{
	struct dentry *d = dentry_find(parent, name);

	if (d && d->inode != inode)
		return NULL;
	if (d) {
		dentry_get(d);
	} else {
		d = dentry_uncached(parent, name, inode);
		if (!d)
			return NULL;
		cache(d);
		trim_cache();
	}
	d->stamp = stamp;
	return d;
}

static void evict_name(struct dentry *parent, const char *name)
{
	struct dentry *d = dentry_find(parent, name);

	if (d)
		dentry_invalidate(d);
}

/* Makes the cache say what the file system has just said of the name of `asked`. */
static struct dentry *settle(struct dentry *asked, struct inode *inode)
{
	struct dentry *d = dentry_find(asked->parent, asked->name);

	if (d && d->inode && d->inode != inode) {
		dentry_invalidate(d);
		d = NULL;
	}
	if (!d && !asked->inode) {
		cache(asked);
		d = asked;
	}
	if (!d)
		return dentry_prime(asked->parent, asked->name, inode, asked->stamp);
	if (inode && !d->inode)
		d->inode = inode_get(inode);
	if (inode && !inode->name)
		inode->name = d;
	d->stamp = asked->stamp;
	return dentry_get(d);
}

struct dentry *dentry_instantiate(struct dentry *negative, struct inode *inode)
{
	return settle(negative, inode);
}

static bool still_holds(struct dentry *d)
{
	const struct inode_ops *ops = d->parent->inode->ops;

	return !ops->revalidate || !LIST_EMPTY(&d->mounts) || ops->revalidate(d);
}

static bool is_changing(const struct inode *dir, uint64_t version)
{
	return dir->version != version || (dir->changer && dir->changer != sleeper_current());
}

/* -EAGAIN: the answer may be from before or after a change that the cache has yet to learn of. */
static int ask(struct dentry *d, const char *rest, struct dentry **ret)
{
	struct inode *dir = d->parent->inode;
	uint64_t version = dir->version;
	SCOPED(inode) struct inode *inode = NULL;

	if (d->cached && still_holds(d)) {
		*ret = dentry_get(d);
		return 0;
	}
	if (is_changing(dir, version))
		return -EAGAIN;
	if (dir->dead)
		return -ENOENT;
	uint64_t stamp = d->stamp;
	int err = dir->ops->lookup(d, rest, &inode);

	if (is_changing(dir, version)) {
		d->stamp = stamp;
		return -EAGAIN;
	}
	if (err < 0 && err != -ENOENT)
		return err == -EAGAIN ? -EIO : err;
	*ret = settle(d, inode);
	trim_cache();
	return *ret ? 0 : -ENOMEM;
}

static int lookup_once(struct dentry *dir, const char *name, const char *rest, struct dentry **ret)
{
	struct dentry *found = dentry_find(dir, name);
	SCOPED(dentry)
	struct dentry *d = found ? dentry_get(found) : dentry_uncached(dir, name, NULL);

	if (!d)
		return -ENOMEM;
	d->asking++;
	int err = ask(d, rest, ret);

	d->asking--;
	free_old_names(d);
	return err;
}

int dentry_lookup(struct dentry *dir, const char *name, const char *rest, struct dentry **ret)
{
	if (!dir->inode->ops->lookup)
		return -ENOTDIR;
	int err = lookup_once(dir, name, rest, ret);

	if (err != -EAGAIN)
		return err;
	/* Someone else changed the directory, so the caller cannot be holding its mutex. */
	HOLD(&dir->inode->lock);
	return lookup_once(dir, name, rest, ret);
}

bool dentry_within(const struct dentry *d, const struct dentry *ancestor)
{
	while (d && d != ancestor)
		d = d->parent;
	return d;
}

static struct dentry_name *copy_name(const struct dentry *d)
{
	struct dentry_name *name = heap_alloc(sizeof(*name) + d->name_len + 1);

	if (name)
		memcpy(name->text, d->name, d->name_len);
	return name;
}

int dentry_move_prepare(struct dentry_move *move, const struct dentry *from,
			const struct dentry *to)
{
	move->from_name = copy_name(from);
	move->to_name = copy_name(to);
	return move->from_name && move->to_name ? 0 : -ENOMEM;
}

void dentry_move_drop(struct dentry_move *move)
{
	heap_free(move->from_name);
	heap_free(move->to_name);
}

/* `d` is not cached. Takes over the name. */
static void place(struct dentry *d, struct dentry *parent, struct dentry_name *name)
{
	struct dentry *old_parent = d->parent;

	evict_name(parent, name->text);
	if (dentry_within(parent, d)) {
		/* Only a change on the host can make the cache disagree so. */
		heap_free(name);
		return;
	}
	name->older = d->renamed;
	d->renamed = name;
	free_old_names(d);
	d->name = name->text;
	d->name_len = strlen(d->name);
	d->parent = dentry_get(parent);
	dentry_put(old_parent);
	cache(d);
}

void dentry_move_commit(struct dentry_move *move, struct dentry *from, struct dentry *to,
			bool exchange)
{
	SCOPED(dentry) struct dentry *from_parent = dentry_get(from->parent);
	SCOPED(dentry) struct dentry *to_parent = dentry_get(to->parent);
	uint64_t from_stamp = from->stamp;

	uncache(from);
	evict_name(from_parent, move->from_name->text);
	if (exchange)
		uncache(to);
	place(from, to_parent, MOVE(move->to_name));
	from->stamp = to->stamp;
	if (!exchange)
		return;
	place(to, from_parent, MOVE(move->from_name));
	to->stamp = from_stamp;
}

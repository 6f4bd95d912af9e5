/* Shared subtrees: peer groups, and repeating a mount or an unmount wherever it propagates to. */
#include "sentry/sync/heap.h"
#include "sentry/vfs/mount_tree.h"
#include "sentry/vfs/private.h"

static void join_peers(struct mount *m, struct peer_group *group)
{
	m->peers = group;
	if (group)
		LIST_INSERT_HEAD(&group->members, m, as_peer);
}

static void set_master(struct mount *m, struct peer_group *group)
{
	if (m->master)
		LIST_REMOVE(m, as_slave);
	m->master = group;
	if (group)
		LIST_INSERT_HEAD(&group->slaves, m, as_slave);
}

/* Returns the group if it lives on. If not, its slaves pass to the master of `m`. */
static struct peer_group *leave_peers(struct mount *m)
{
	struct peer_group *group = MOVE(m->peers);

	if (!group)
		return NULL;
	LIST_REMOVE(m, as_peer);
	if (!LIST_EMPTY(&group->members))
		return group;
	while (!LIST_EMPTY(&group->slaves))
		set_master(LIST_FIRST(&group->slaves), m->master);
	heap_free(group);
	return NULL;
}

void propagation_inherit(struct mount *copy, const struct mount *original, bool as_slave)
{
	if (as_slave && original->peers) {
		set_master(copy, original->peers);
		return;
	}
	join_peers(copy, original->peers);
	set_master(copy, original->master);
}

static int last_id;

int mount_make_shared(struct mount *m)
{
	if (!m->peers) {
		join_peers(m, NEW(struct peer_group));
		if (!m->peers)
			return -ENOMEM;
		m->peers->id = last_id = last_id % INT32_MAX + 1;
	}
	m->unbindable = false;
	return 0;
}

int mount_make_shared_as(struct mount *m, int id)
{
	int last = last_id;

	TRY(mount_make_shared(m));
	m->peers->id = id;
	last_id = MAX(last, id);
	return 0;
}

void mount_make_slave(struct mount *m)
{
	struct peer_group *group = leave_peers(m);

	if (group)
		set_master(m, group);
}

void mount_make_private(struct mount *m)
{
	leave_peers(m);
	set_master(m, NULL);
	m->unbindable = false;
}

/* Appends a mount and its peers, with it as their leader. Returns the new end of the list. */
static struct mount *enlist(struct mount *last, struct mount *leader, struct mount *upstream,
			    uint64_t round)
{
	struct mount *peer;

	leader->visit = (struct mount_visit){ .leader = leader, .upstream = upstream };
	if (last)
		last->visit.next = leader;
	last = leader;
	if (!leader->peers)
		return last;
	leader->peers->visited = round;
	LIST_FOREACH(peer, &leader->peers->members, as_peer) {
		if (peer == leader)
			continue;
		peer->visit = (struct mount_visit){ .leader = leader };
		last = last->visit.next = peer;
	}
	return last;
}

/* Threads `visit.next` through what `origin` propagates to, masters first. Returns the first. */
static struct mount *list_receivers(struct mount *origin)
{
	static uint64_t round;
	struct mount *last = enlist(NULL, origin, NULL, ++round);
	struct mount *slave;

	for (struct mount *m = origin; m; m = m->visit.next) {
		if (m->visit.leader != m || !m->peers)
			continue;
		LIST_FOREACH(slave, &m->peers->slaves, as_slave)
			if (!slave->peers || slave->peers->visited != round)
				last = enlist(last, slave, m, round);
	}
	return origin->visit.next;
}

static int make_tree_shared(struct mount *top)
{
	MOUNT_FOREACH(m, top)
		TRY(mount_make_shared(m));
	return 0;
}

/* The first copy in a group is a slave of the nearest one upstream, and the rest are its peers. */
static int copy_for(struct mount *receiver, const struct mount_ns *origin, size_t size)
{
	struct mount *leader = receiver->visit.leader, *source = leader;
	unsigned flags = COPY_RECURSIVE;

	receiver->ns->pending += size;
	if (receiver->ns->count + receiver->ns->pending > MAX_MOUNTS)
		return -ENOSPC;
	while (!source->visit.model)
		source = source->visit.upstream;
	if (source != leader)
		flags |= COPY_AS_SLAVE;
	if (origin && receiver->ns->user_ns != origin->user_ns)
		flags |= COPY_LOCKED;
	source = source->visit.model;
	TRY(mount_tree_copy(source, source->root, flags, &receiver->visit.made));
	if (leader->visit.model || !receiver->peers)
		return 0;
	leader->visit.model = receiver->visit.made;
	return make_tree_shared(receiver->visit.made);
}

int propagate_mount(struct mount *tree, struct mount *parent, struct dentry *mountpoint)
{
	size_t size = mount_tree_size(tree);
	int err = 0;

	if (!parent->peers)
		return 0;
	TRY(make_tree_shared(tree));
	struct mount *first = list_receivers(parent);

	parent->visit.model = tree;
	for (struct mount *m = first; m && !err; m = m->visit.next)
		if (m->ns && !m->ns->anonymous && dentry_within(mountpoint, m->root))
			err = copy_for(m, parent->ns, size);
	for (struct mount *m = first; m; m = m->visit.next) {
		SCOPED(mount) struct mount *made = MOVE(m->visit.made);

		if (m->ns)
			m->ns->pending = 0;
		if (made && !err)
			mount_hook(made, m, mountpoint);
	}
	return err;
}

/*
 * Whether it holds nothing but locked mounts, which go with it, and what covers its root, which
 * stays. Anything else could be the very tree that is being unmounted.
 */
static bool is_bare(const struct mount *top)
{
	const struct mount *covering = mount_at(top, top->root), *m = mount_next(top, top);

	while (m && (m->locked || m == covering))
		m = m->locked ? mount_next(m, top) : mount_skip(m, top);
	return !m;
}

bool propagated_mount_is_busy(struct mount *m)
{
	for (struct mount *r = list_receivers(m->parent); r; r = r->visit.next) {
		const struct mount *twin = mount_at(r, m->mountpoint);

		if (twin && TAILQ_EMPTY(&twin->children) && ref_count(&twin->ref) > 1)
			return true;
	}
	return false;
}

static void remove_twin(struct mount *twin)
{
	struct mount *over = mount_at(twin, twin->root);
	SCOPED(mount) struct mount *covering = over && !over->locked ? over : NULL;
	SCOPED(dentry) struct dentry *mountpoint = dentry_get(twin->mountpoint);
	struct mount *parent = twin->parent;

	if (covering)
		mount_unhook(covering);
	mount_tree_dissolve(twin);
	if (covering)
		mount_hook(covering, parent, mountpoint);
}

void propagate_unmount(struct mount *m)
{
	struct mount *first = list_receivers(m->parent);
	/* `m` itself moves down if it covers a twin. */
	SCOPED(dentry) struct dentry *mountpoint = dentry_get(m->mountpoint);

	/* A twin may itself be on the list. */
	for (struct mount *r = first; r; r = r->visit.next)
		mount_get(r);
	for (struct mount *r = first; r; r = r->visit.next) {
		struct mount *twin = mount_at(r, mountpoint);

		/* Unmounting a copy of a locked mount must not uncover what the original hides. */
		if (twin && !twin->leaving && is_bare(twin) &&
		    !(twin->locked && m->parent->leaving))
			remove_twin(twin);
	}
	for (struct mount *r = first, *next; r; r = next) {
		next = r->visit.next;
		mount_put(r);
	}
}

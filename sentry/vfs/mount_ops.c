#include <sys/mount.h>

#include "sentry/mm/loans.h"
#include "sentry/vfs/fs_setup.h"
#include "sentry/vfs/landlock.h"
#include "sentry/vfs/mount_tree.h"
#include "sentry/vfs/private.h"

static const struct {
	uint64_t attr;
	unsigned flag;
} attr_flags[] = {
	{ MOUNT_ATTR_RDONLY, MOUNT_RDONLY },         { MOUNT_ATTR_NOSUID, MOUNT_NOSUID },
	{ MOUNT_ATTR_NODEV, MOUNT_NODEV },           { MOUNT_ATTR_NOEXEC, MOUNT_NOEXEC },
	{ MOUNT_ATTR_NOATIME, MOUNT_NOATIME },       { MOUNT_ATTR_STRICTATIME, MOUNT_STRICTATIME },
	{ MOUNT_ATTR_NODIRATIME, MOUNT_NODIRATIME }, { MOUNT_ATTR_NOSYMFOLLOW, MOUNT_NOSYMFOLLOW },
};

int mount_permitted(const struct mount_ns *ns, const struct cred *cred)
{
	return cred_ns_capable(cred, ns->user_ns, CAP_SYS_ADMIN) ? 0 : -EPERM;
}

int mount_flags_of_attr(uint64_t attr)
{
	unsigned flags = 0;

	for (size_t i = 0; i < ARRAY_SIZE(attr_flags); i++)
		flags |= attr & attr_flags[i].attr ? attr_flags[i].flag : 0;
	return mount_attr_of_flags(flags) == attr ? (int)flags : -EINVAL;
}

uint64_t mount_attr_of_flags(unsigned flags)
{
	uint64_t attr = 0;

	for (size_t i = 0; i < ARRAY_SIZE(attr_flags); i++)
		attr |= flags & attr_flags[i].flag ? attr_flags[i].attr : 0;
	return attr;
}

unsigned superblock_ms_flags(const struct superblock *sb)
{
	return sb->flags | (sb->read_only ? MS_RDONLY : 0);
}

static bool is_mount_root(const struct path *path)
{
	return path->dentry == path->mount->root;
}

static bool is_gone(const struct dentry *d)
{
	return dentry_is_deleted(d) || d->inode->dead;
}

/* `m` may be hooked somewhere, and then moves. */
static int graft(struct mount *m, struct mount *parent, struct dentry *mountpoint)
{
	if (is_gone(mountpoint))
		return -ENOENT;
	if (inode_is_dir(m->root->inode) != inode_is_dir(mountpoint->inode))
		return -ENOTDIR;
	if (parent->ns && m->ns != parent->ns &&
	    parent->ns->count + mount_tree_size(m) > MAX_MOUNTS)
		return -ENOSPC;
	TRY(propagate_mount(m, parent, mountpoint));
	SCOPED(mount) struct mount *was_hooked = m->parent ? m : NULL;

	if (was_hooked)
		mount_unhook(m);
	mount_hook(m, parent, mountpoint);
	return 0;
}

static struct path top_of(const struct path *where)
{
	struct path top = path_get(where);

	path_cross_mounts(&top);
	return top;
}

int mount_attach(struct mount *m, const struct path *where)
{
	SCOPED(path) struct path top = top_of(where);

	return graft(m, top.mount, top.dentry);
}

int mount_add(const struct mount_ns *ns, struct mount *m, const struct path *where)
{
	if (!where->mount->ns)
		return -ENOENT;
	return where->mount->ns == ns ? mount_attach(m, where) : -EINVAL;
}

static bool has_locked_children(const struct path *path)
{
	const struct mount *child;

	TAILQ_FOREACH(child, &path->mount->children, sibling)
		if (child->locked && dentry_within(child->mountpoint, path->dentry))
			return true;
	return false;
}

/* Files of namespaces may be bound too, but for those of mounts, which could hold themselves. */
int mount_may_clone(const struct mount_ns *ns, const struct path *from)
{
	const struct dentry *d = from->dentry;

	if (d->sb == superblock_pseudo(PSEUDO_NAMESPACE))
		return strncmp(d->name, "mnt:", strlen("mnt:")) ? 0 : -EINVAL;
	return from->mount->ns == ns ? 0 : -EINVAL;
}

int mount_clone(const struct path *from, bool recursive, struct mount **ret)
{
	if (from->mount->unbindable || (!recursive && has_locked_children(from)))
		return -EINVAL;
	return mount_tree_copy(from->mount, from->dentry, recursive ? COPY_RECURSIVE : 0, ret);
}

int mount_bind(const struct path *from, const struct path *where, bool recursive, unsigned flags)
{
	SCOPED(mount) struct mount *tree = NULL;

	TRY(mount_clone(from, recursive, &tree));
	MOUNT_FOREACH(m, tree)
		m->flags |= flags;
	return mount_attach(tree, where);
}

static bool has_unbindable(struct mount *top)
{
	MOUNT_FOREACH(m, top)
		if (m->unbindable)
			return true;
	return false;
}

static bool mount_within(const struct mount *m, const struct mount *ancestor)
{
	while (m && m != ancestor)
		m = m->parent;
	return m;
}

static bool is_detached_root(const struct mount *m)
{
	return m->ns && m->ns->anonymous && !m->parent;
}

static int may_move(const struct mount_ns *ns, const struct path *from, const struct path *to)
{
	struct mount *m = from->mount;

	if (to->mount->ns != ns || !is_mount_root(from) || m->locked)
		return -EINVAL;
	if (!is_detached_root(m) && (m->ns != ns || !m->parent || m->parent->peers))
		return -EINVAL;
	if (inode_is_dir(path_inode(from)) != inode_is_dir(path_inode(to)))
		return -EINVAL;
	if (to->mount->peers && has_unbindable(m))
		return -EINVAL;
	return mount_within(to->mount, m) ? -ELOOP : 0;
}

int mount_move(const struct mount_ns *ns, const struct path *from, const struct path *to,
	       bool beneath)
{
	SCOPED(path) struct path top = top_of(to);
	struct path place = top;
	struct mount *m = from->mount;
	struct mount_ns *holder = is_detached_root(m) ? m->ns : NULL;

	if (beneath) {
		if (!is_mount_root(&top) || !top.mount->parent || top.mount->locked ||
		    mount_within(m, top.mount))
			return -EINVAL;
		place = (struct path){ top.mount->parent, top.mount->mountpoint };
	}
	TRY(may_move(ns, from, &place));
	TRY(graft(m, place.mount, place.dentry));
	if (holder)
		mount_put(MOVE(holder->root));
	return 0;
}

int mount_set_group(const struct cred *cred, const struct path *from, const struct path *to)
{
	struct mount *model = from->mount, *m = to->mount;

	if (!model->ns || !m->ns)
		return -EINVAL;
	TRY(mount_permitted(model->ns, cred));
	TRY(mount_permitted(m->ns, cred));
	if (!is_mount_root(from) || !is_mount_root(to) || !dentry_within(m->root, model->root) ||
	    m->peers || m->master || (!model->peers && !model->master) ||
	    has_locked_children(&(struct path){ model, m->root }))
		return -EINVAL;
	propagation_inherit(m, model, false);
	return 0;
}

static unsigned changed_flags(const struct mount *m, const struct mount_change *change)
{
	return (m->flags & ~change->clear) | change->set;
}

static struct mount *next_changed(struct mount *m, const struct path *top,
				  const struct mount_change *change)
{
	return change->recursive ? mount_next(m, top->mount) : NULL;
}

static bool becomes_read_only(const struct mount *m, const struct mount_change *change)
{
	return changed_flags(m, change) & ~m->flags & MOUNT_RDONLY;
}

static int check_change(const struct mount_ns *ns, const struct path *path,
			const struct mount_change *change)
{
	if (!is_mount_root(path) || (path->mount->ns != ns && !is_detached_root(path->mount)))
		return -EINVAL;
	for (struct mount *m = path->mount; m; m = next_changed(m, path, change)) {
		if ((changed_flags(m, change) ^ m->flags) & m->locked_flags)
			return -EPERM;
		if (becomes_read_only(m, change) && m->writers)
			return -EBUSY;
	}
	return 0;
}

static const struct mount *next_with_loans(const struct path *path,
					   const struct mount_change *change)
{
	for (struct mount *m = path->mount; m; m = next_changed(m, path, change))
		if (becomes_read_only(m, change) &&
		    loans_exist((struct loan_identity){ .mount = m }))
			return m;
	return NULL;
}

int mount_may_change(const struct mount_ns *ns, const struct path *path,
		     const struct mount_change *change)
{
	for (;;) {
		TRY(check_change(ns, path, change));

		const struct mount *m = next_with_loans(path, change);

		if (!m)
			return 0;
		TRY(loans_settle((struct loan_identity){ .mount = m }, LOAN_TO_WRITE));
	}
}

static int set_propagation(struct mount *m, unsigned type)
{
	if (type == MS_SHARED)
		return mount_make_shared(m);
	if (type == MS_SLAVE) {
		mount_make_slave(m);
	} else if (type) {
		mount_make_private(m);
		m->unbindable = type == MS_UNBINDABLE;
	}
	return 0;
}

int mount_change(const struct mount_ns *ns, const struct path *path,
		 const struct mount_change *change)
{
	TRY(mount_may_change(ns, path, change));
	for (struct mount *m = path->mount; m; m = next_changed(m, path, change)) {
		TRY(set_propagation(m, change->propagation));
		m->flags = changed_flags(m, change);
	}
	mount_ns_changed(path->mount->ns);
	return 0;
}

/* Its parent and the caller hold one reference each. */
static bool is_busy(struct mount *m)
{
	return !TAILQ_EMPTY(&m->children) || ref_count(&m->ref) > 2;
}

static void unmount_tree(struct mount *top)
{
	MOUNT_FOREACH(m, top)
		m->leaving = true;
	for (struct mount *m = mount_last(top); m != top; m = mount_previous(m))
		propagate_unmount(m);
	propagate_unmount(top);
	mount_tree_dissolve(top);
}

static int expire(struct mount *m, const struct fs_context *fs, int flags)
{
	if (m == fs->root.mount || (flags & (MNT_FORCE | MNT_DETACH)))
		return -EINVAL;
	if (is_busy(m))
		return -EBUSY;
	if (m->expiring)
		return 0;
	m->expiring = true;
	return -EAGAIN;
}

int mount_remove(const struct mount_ns *ns, const struct path *path, const struct fs_context *fs,
		 const struct cred *cred, int flags)
{
	struct mount *m = path->mount;
	bool lent = !(flags & MNT_DETACH) &&
		    loans_settle((struct loan_identity){ .mount = m }, LOAN_TO_WRITE) < 0;

	if (!is_mount_root(path) || m->ns != ns || m->locked)
		return -EINVAL;
	if ((flags & MNT_FORCE) && !cred_ns_capable(cred, m->sb->user_ns, CAP_SYS_ADMIN))
		return -EPERM;
	TRY(landlock_check_mount(cred));
	if (flags & MNT_EXPIRE)
		TRY(expire(m, fs, flags));
	if (m == fs->root.mount && !(flags & MNT_DETACH))
		return fs_setup_reconfigure(&(struct fs_setup){ .flags = m->sb->flags | MS_RDONLY },
					    m->sb, cred);
	if (!m->parent)
		return -EINVAL;
	if (!(flags & MNT_DETACH) && (lent || is_busy(m) || propagated_mount_is_busy(m)))
		return -EBUSY;
	unmount_tree(m);
	return 0;
}

static bool has_shared_parent(const struct mount *m)
{
	return m->parent && m->parent->peers;
}

static int may_pivot(const struct mount_ns *ns, const struct path *root,
		     const struct path *new_root, const struct path *put_old)
{
	if (put_old->mount->peers || has_shared_parent(new_root->mount) ||
	    has_shared_parent(root->mount) || root->mount->ns != ns || new_root->mount->ns != ns ||
	    new_root->mount->locked)
		return -EINVAL;
	if (is_gone(new_root->dentry) || is_gone(put_old->dentry))
		return -ENOENT;
	if (new_root->mount == root->mount || put_old->mount == root->mount)
		return -EBUSY;
	if (!is_mount_root(root) || !is_mount_root(new_root) || !path_is_under(put_old, new_root) ||
	    !path_is_under(new_root, root))
		return -EINVAL;
	return 0;
}

int mount_pivot(struct mount_ns *ns, const struct path *root, const struct path *new_root,
		const struct path *put_old)
{
	SCOPED(path) struct path place = top_of(put_old);
	SCOPED(path) struct path old_root = path_get(root);

	TRY(may_pivot(ns, root, new_root, &place));
	/* These take over the references that the tree held. */
	SCOPED(mount) struct mount *old = root->mount;
	SCOPED(mount) struct mount *new = new_root->mount;
	SCOPED(path) struct path base = path_get(&(struct path){ old->parent, old->mountpoint });

	mount_unhook(new);
	if (base.mount) {
		mount_unhook(old);
		mount_hook(new, base.mount, base.dentry);
	} else {
		ns->root = mount_get(new);
	}
	mount_hook(old, place.mount, place.dentry);
	new->locked = old->locked;
	old->locked = false;
	fs_contexts_move(&old_root, new_root);
	return 0;
}

static void detached_release(struct file *f)
{
	mount_ns_put(f->data);
}

const struct file_ops detached_mount_ops = {
	.release = detached_release,
	.object = &detached_mount_object,
};

int mount_open_detached(struct mount *tree, const struct cred *cred, struct file **ret)
{
	SCOPED(mount_ns) struct mount_ns *holder = NULL;

	TRY(mount_ns_create(tree, cred->user_ns, &holder));
	holder->anonymous = true;
	TRY(file_open(&(struct path){ tree, tree->root }, O_PATH, cred, ret));
	(*ret)->ops = &detached_mount_ops;
	(*ret)->data = MOVE(holder);
	return 0;
}

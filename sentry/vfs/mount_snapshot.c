/*
 * Mounts in a snapshot. While the guest has not changed its first namespace, that is the restorer's
 * tree, and a mount in it is only named. Any other is made again, as a copy of a given one.
 */
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred_object.h"
#include "sentry/vfs/given.h"
#include "sentry/vfs/mount_tree.h"
#include "sentry/vfs/private.h"

#define ALL_FLAGS (MOUNT_LIMITS | MOUNT_ATIME_FLAGS)

extern const struct object_type made_mount_object;

OBJECT_REFERENCES(mount)
OBJECT_REFERENCES(mount_ns)

OBJECT_TYPE(mount_object) = { .name = "mount", .get = mount_hold, .put = mount_release };

static bool is_as_given(const struct mount_ns *ns)
{
	return ns && ns->given && !ns->altered;
}

static int place_error(const struct path *path, int error, const char *before, const char *after)
{
	char text[PATH_MAX] = "";

	IGNORE(path_to_string(path, &(struct path){ 0 }, text, sizeof(text)));
	return error_set(error, "%s %s%s", before, text, after);
}

static int given_save(struct saver *s, void *object)
{
	struct mount *m = object;

	save_mount(s, m->parent);
	save_dentry(s, m->mountpoint);
	return 0;
}

static int given_create(struct loader *l, void **ret)
{
	struct mount *parent = load_optional(l, &mount_object);
	struct dentry *mountpoint = load_optional(l, &dentry_object);
	struct mount_ns *ns = restorer_of(l)->mounts;

	TRY(load_require(l, !parent == !mountpoint && (!parent || parent->ns == ns),
			 "a mount has no place"));
	struct mount *m = parent ? mount_at(parent, mountpoint) : ns->root;

	if (!m)
		return place_error(&(struct path){ parent, mountpoint }, -ENOENT,
				   "the snapshot needs a mount at",
				   ", and this container has none");
	*ret = mount_get(m);
	return 0;
}

OBJECT_TYPE(given_mount_object) = { "given_mount", &mount_object, given_save, given_create };

static const struct field mount_fields[] = {
	FIELD_BITS(struct mount, flags, ALL_FLAGS),
	FIELD_BITS(struct mount, locked_flags, ALL_FLAGS),
	FIELD(struct mount, locked),
	FIELD(struct mount, unbindable),
	FIELD(struct mount, expiring),
	FIELD_IN(struct mount, id, MOUNT_ID_BASE + 1, INT64_MAX),
	{ 0 },
};

/* The first member of a group stands for it, and alone names the group's master. */
static struct mount *leader_of(const struct peer_group *group)
{
	return group ? LIST_FIRST(&group->members) : NULL;
}

static int made_save(struct saver *s, void *object)
{
	struct mount *m = object, *child, *leader = leader_of(m->peers);
	bool follows = leader && leader != m;

	save_dentry(s, m->root);
	save_string(s, m->source);
	save_fields(s, m, mount_fields);
	save_uint(s, leader == m ? m->peers->id : 0);
	given_save(s, m);
	save_body(s);
	save_mount(s, follows ? leader : NULL);
	save_mount(s, follows ? NULL : leader_of(m->master));
	TAILQ_FOREACH(child, &m->children, sibling)
		save_also(s, &made_mount_object, child);
	return 0;
}

/* While loading, `copy` is the given mount whose limits it is held to, or NULL. */
static int confine(struct loader *l, struct mount *m)
{
	if (!given_confines(l, m->sb))
		return 0;
	m->copy = given_model(l, m->root, m->flags);
	if (!m->copy)
		return error_set(-EPERM,
				 "the snapshot mounts a part of %s that this container hides",
				 m->sb->given_at);
	m->flags |= m->copy->flags & MOUNT_LIMITS;
	m->locked_flags |= m->copy->flags & MOUNT_LIMITS & ~(unsigned)MOUNT_NOSYMFOLLOW;
	return 0;
}

static int load_place(struct loader *l, struct mount *m)
{
	struct mount *parent = load_optional(l, &made_mount_object);
	struct dentry *at = load_optional(l, &dentry_object);

	if (!parent)
		return load_status(l);
	TRY(load_require(l,
			 at && !mount_at(parent, at) &&
				 inode_is_dir(at->inode) == inode_is_dir(m->root->inode),
			 "a mount does not fit its place"));
	mount_hook(m, parent, at);
	return 0;
}

static int made_create(struct loader *l, void **ret)
{
	struct dentry *root = load_ref(l, &dentry_object);
	const char *source = load_string(l, PATH_MAX);
	SCOPED(mount) struct mount *m = NULL;

	TRY(load_status(l));
	TRY(mount_of(root, source, 0, &m));
	load_fields(l, m, mount_fields);
	int group = (int)load_uint(l, INT32_MAX);

	TRY(load_status(l));
	mount_skip_ids(m->id);
	TRY(confine(l, m));
	if (group)
		TRY(mount_make_shared_as(m, group));
	TRY(load_place(l, m));
	*ret = MOVE(m);
	return 0;
}

static bool is_upstream(const struct mount *m, const struct mount *leader)
{
	while (leader && leader != m)
		leader = leader_of(leader->master);
	return leader;
}

/* Until `finish` each group has its leader alone, and `visit.leader` is whom a mount will join. */
static int made_fill(struct loader *l, void *object)
{
	struct mount *m = object;
	struct mount *leader = load_optional(l, &made_mount_object);
	struct mount *master = load_optional(l, &made_mount_object);

	TRY(load_require(l, !leader || (leader->peers && !m->peers && !master),
			 "a mount is in no group, or in two"));
	TRY(load_require(l, !master || (master->peers && !is_upstream(m, master)),
			 "a mount is its own master"));
	m->visit.leader = leader;
	if (master)
		propagation_inherit(m, master, true);
	return 0;
}

static int made_finish(struct loader *l, void *object)
{
	struct mount *m = object;

	if (m->visit.leader)
		propagation_inherit(m, MOVE(m->visit.leader), false);
	if (m->copy && !given_covers_kept(m->copy, m))
		return error_set(-EPERM,
				 "a mount namespace of the snapshot lacks a mount that this "
				 "container has under %s",
				 m->sb->given_at);
	return 0;
}

OBJECT_TYPE(made_mount_object) = { "made_mount", &mount_object, made_save,
				   made_create,  made_fill,     made_finish };

void save_mount(struct saver *s, const struct mount *m)
{
	save_ref(s, m && is_as_given(m->ns) ? &given_mount_object : &made_mount_object, m);
}

static int ns_save(struct saver *s, void *object)
{
	struct mount_ns *ns = object;

	save_uint(s, ns->given);
	save_ref(s, &user_ns_object, ns->user_ns);
	save_uint(s, ns->ino);
	save_uint(s, ns->anonymous);
	save_body(s);
	save_mount(s, is_as_given(ns) ? NULL : ns->root);
	return 0;
}

static int ns_create(struct loader *l, void **ret)
{
	bool given = load_bool(l);
	struct user_ns *owner = load_ref(l, &user_ns_object);
	uint64_t ino = load_namespace_ino(l);
	bool anonymous = load_bool(l);

	TRY(load_status(l));
	struct mount_ns *ns = given ? mount_ns_get(restorer_of(l)->mounts) : NEW(struct mount_ns);

	if (!ns)
		return -ENOMEM;
	if (!given) {
		ref_init(&ns->ref);
		ns->user_ns = user_ns_get(owner);
		ns->anonymous = anonymous;
		TAILQ_INIT(&ns->mounts);
	}
	ns->ino = ino;
	*ret = ns;
	return 0;
}

static int ns_fill(struct loader *l, void *object)
{
	struct mount *root = load_optional(l, &made_mount_object);
	struct mount_ns *ns = object;

	if (!root)
		return load_require(l, ns->root || ns->anonymous, "a namespace has no root");
	TRY(load_require(l, !root->parent && !root->ns && mount_tree_size(root) <= MAX_MOUNTS,
			 "a namespace has a root that it cannot have"));
	if (ns->given && !restorer_of(l)->administers)
		return error_set(-EPERM, "the snapshot's guest has changed its mounts, and this "
					 "container does not have CAP_SYS_ADMIN");
	ns->altered = true;
	if (ns->root)
		mount_tree_dissolve(ns->root);
	ns->root = mount_get(root);
	mount_tree_join(root, ns);
	return 0;
}

OBJECT_TYPE(mount_ns_object) = { .name = "mount_ns",
				 .save = ns_save,
				 .create = ns_create,
				 .fill = ns_fill,
				 .get = mount_ns_hold,
				 .put = mount_ns_release };

void save_path(struct saver *s, const struct path *path)
{
	save_mount(s, path->mount->root ? path->mount : NULL);
	save_dentry(s, path->dentry);
}

/* A deleted name must not lead to a file whose other name is hidden. */
static bool is_shown(const struct loader *l, const struct path *path)
{
	const struct mount *m = path->mount, *model = m->ns == restorer_of(l)->mounts ? m : m->copy;
	const struct dentry *d = path->dentry, *other = d->cached ? NULL : d->inode->name;

	if (!given_confines(l, m->sb) && !given_confines(l, d->sb))
		return true;
	return model && given_shows(model, d, true) && (!other || given_shows(model, other, true));
}

static void mount_note_release(void *note)
{
	mount_put(note);
}

/* Borrowed from the loader. */
static int pseudo_mount(struct loader *l, struct superblock *sb, struct mount **ret)
{
	*ret = loader_note(l, &sb->internal_mount);
	if (*ret)
		return 0;
	TRY(mount_internal(sb, ret));
	return loader_set_note(l, &sb->internal_mount, *ret, mount_note_release);
}

static const struct superblock *tree_of(const struct dentry *d)
{
	while (d->parent)
		d = d->parent;
	return d->sb;
}

int load_path(struct loader *l, struct path *ret)
{
	ret->mount = load_optional(l, &mount_object);
	ret->dentry = load_ref(l, &dentry_object);
	TRY(load_status(l));
	if (!ret->mount) {
		TRY(load_require(l, ret->dentry->pseudo, "a file is in no mount"));
		return pseudo_mount(l, ret->dentry->sb, &ret->mount);
	}
	if (tree_of(ret->dentry) != tree_of(ret->mount->root) || !is_shown(l, ret))
		return place_error(ret, -EPERM, "the snapshot uses",
				   ", which this container's mounts hide");
	return 0;
}

static int detached_save(struct saver *s, void *object)
{
	const struct file *f = object;

	file_save_head(s, f);
	save_ref(s, &mount_ns_object, f->data);
	return file_save_body(s, f);
}

static int detached_create(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_head(l, &f));
	struct mount_ns *holder = load_ref(l, &mount_ns_object);

	TRY(load_require(l, holder && holder->anonymous && file_is_path(f), "it holds no tree"));
	f->ops = &detached_mount_ops;
	f->data = mount_ns_get(holder);
	*ret = MOVE(f);
	return 0;
}

OBJECT_TYPE(detached_mount_object) = PLAIN_FILE_OBJECT("detached_mount", detached_save,
						       detached_create);

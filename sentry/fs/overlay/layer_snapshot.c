/*
 * The throwaway layer in a snapshot: its entries, and the nodes that they hold. A node's lower file
 * is found again by its path. The restorer's layer holds only mount points so far, which stay.
 */
#include "sentry/fs/objects.h"
#include "sentry/fs/overlay/internal.h"
#include "sentry/sync/heap.h"

enum lower_place {
	LOWER_NONE,
	LOWER_SAME, /* the same name, in the lower directory of the node's own */
	LOWER_PATH,
};

static const struct field node_fields[] = {
	FIELD(struct overlay_node, own_attrs),
	FIELD(struct overlay_node, own_xattrs),
	FIELD(struct overlay_node, unmoved),
	{ 0 },
};

static const struct field entry_fields[] = {
	FIELD(struct overlay_entry, shadows),
	FIELD(struct overlay_entry, initial),
	{ 0 },
};

const struct object_type *overlay_inode_object(struct inode *inode)
{
	if (!inode->sb->active)
		return NULL;
	if (overlay_node(inode)->claims)
		return &numbered_inode_object;
	return inode_present_name(inode) ? NULL : &copied_inode_object;
}

/* The names come from the file up. */
static void save_lower(struct saver *s, const struct dentry *lower, const struct overlay_entry *e)
{
	bool same =
		lower && (!e || (lower->parent == e->dir->lower && !strcmp(lower->name, e->name)));
	size_t depth = 0;

	save_uint(s, !lower ? LOWER_NONE : same ? LOWER_SAME : LOWER_PATH);
	if (!lower || same)
		return;
	for (const struct dentry *d = lower; d->parent; d = d->parent)
		depth++;
	save_uint(s, depth);
	for (const struct dentry *d = lower; d->parent; d = d->parent)
		save_string(s, d->name);
}

static int save_target(struct saver *s, const struct overlay_node *n)
{
	char target[PATH_MAX] = "";

	if (n->lower)
		TRY(n->lower->inode->ops->readlink(n->lower, target, sizeof(target) - 1));
	save_string(s, n->target ?: target);
	return 0;
}

/* `e` is NULL for the root. A file that the host has taken away lives on in the layer. */
static int save_node(struct saver *s, struct overlay_node *n, const struct overlay_entry *e)
{
	if (!TRY(save_numbered(s, &n->inode)))
		return 0;
	struct dentry *lower = n->lower ? inode_present_name(n->lower->inode) : NULL;

	if (!lower && inode_is_regular(&n->inode))
		TRY(overlay_own_data(n, INT64_MAX));
	save_attrs(s, &n->inode);
	save_uint(s, n->data != NULL);
	save_lower(s, lower, e);
	if (!lower && S_ISLNK(n->inode.attr.mode))
		TRY(save_target(s, n));
	save_fields(s, n, node_fields);
	xattrs_save(s, &n->xattrs);
	return n->data ? tmpfs_save_contents(s, n->data->inode) : 0;
}

static int save_entries(struct saver *s, struct overlay_node *dir)
{
	for (struct overlay_entry *e = NULL; (e = overlay_entry_next(dir, e));) {
		save_uint(s, true);
		save_string(s, e->name);
		save_fields(s, e, entry_fields);
		save_uint(s, e->node != NULL);
		if (e->node)
			TRY(save_node(s, e->node, e));
	}
	save_uint(s, false);
	return 0;
}

static int overlay_save(struct saver *s, void *object)
{
	struct superblock *sb = object;

	superblock_save_head(s, sb);
	TRY(save_node(s, overlay_node(sb->root->inode), NULL));
	for (struct inode *dir; (dir = saver_next_directory(s));)
		TRY(save_entries(s, overlay_node(dir)));
	return 0;
}

/* Where a node is being loaded. `dir` is NULL for the root. */
struct place {
	struct loader *loader;
	struct overlay *fs;
	struct overlay_node *dir;
	const char *name;
};

/* While loading, only the restorer's mount points and the directories above them have names. */
static bool is_covered(const struct overlay_node *n)
{
	return n && n->inode.name && !LIST_EMPTY(&n->inode.name->mounts);
}

static struct overlay_node *held_at(const struct place *at)
{
	struct dentry *root = at->fs->sb.root;

	if (!at->dir)
		return overlay_node(root->inode);
	struct dentry *dir = &at->dir->inode == root->inode ? root : at->dir->inode.name;
	const struct dentry *d = dir ? dentry_find(dir, at->name) : NULL;
	const struct overlay_entry *e = overlay_entry_find(at->dir, at->name);

	return d && d->inode ? overlay_node(d->inode) : e ? e->node : NULL;
}

static int layer_error(const struct place *at, int error, const char *what)
{
	return error_set(error,
			 "the container's files have changed since the snapshot: \"%s\" in "
			 "the layer over %s %s",
			 at->name, at->fs->sb.given_at, what);
}

/* Leaves NULL if there is no such file, or if the restorer hides it. */
static int step(struct overlay *fs, struct dentry **d, const char *name)
{
	SCOPED(dentry) struct dentry *dir = MOVE(*d);

	if (!dir || !inode_is_dir(dir->inode) || is_covered(overlay_find_view(fs, dir)))
		return 0;
	TRY(dentry_lookup(dir, name, "", d));
	if (!(*d)->inode)
		dentry_put(MOVE(*d));
	return 0;
}

static int load_lower_path(const struct place *at, struct dentry **ret)
{
	size_t depth = load_count(at->loader, SIZE_MAX);
	SCOPED(heap) const char **names = heap_array(depth + 1, sizeof(*names));

	if (!names)
		return -ENOMEM;
	for (size_t i = 0; i < depth; i++)
		names[i] = load_name(at->loader);
	TRY(load_status(at->loader));
	*ret = dentry_get(at->fs->lower->root);
	while (depth--)
		TRY(step(at->fs, ret, names[depth]));
	return 0;
}

static int load_lower(const struct place *at, enum lower_place how, struct dentry **ret)
{
	if (how != LOWER_SAME)
		return how == LOWER_PATH ? load_lower_path(at, ret) : 0;
	struct dentry *start = at->dir ? at->dir->lower : at->fs->lower->root;

	*ret = start ? dentry_get(start) : NULL;
	return at->dir ? step(at->fs, ret, at->name) : 0;
}

/* A view that exists already may not turn up in another place, out from under its mounts. */
static int make_node(const struct place *at, const struct saved_attrs *saved, bool has_data,
		     struct inode **ret)
{
	enum lower_place how = (enum lower_place)load_uint(at->loader, LOWER_PATH);
	struct overlay_node *held = held_at(at);
	struct inode_spec spec = attrs_spec(saved);
	SCOPED(dentry) struct dentry *lower = NULL;

	TRY(load_lower(at, how, &lower));
	if (how == LOWER_NONE && S_ISLNK(spec.mode))
		spec.target = load_string(at->loader, PATH_MAX - 1);
	TRY(load_status(at->loader));
	if (held && !((held->inode.attr.mode ^ spec.mode) & S_IFMT)) {
		*ret = inode_get(&held->inode);
		return 0;
	}
	if (held)
		return layer_error(at, -EBUSY, "is a mount point of another kind");
	if (lower && !((lower->inode->attr.mode ^ spec.mode) & S_IFMT) &&
	    !overlay_find_view(at->fs, lower))
		return overlay_view(at->fs, lower, ret);
	if (how == LOWER_NONE || (has_data && S_ISREG(spec.mode)))
		return overlay_make(at->fs, &spec, ret);
	return layer_error(at, -ENOENT, "has lost the file that it stood for");
}

static int load_data(struct loader *l, struct overlay_node *n)
{
	TRY(load_require(l, inode_is_regular(&n->inode), "only a regular file has data"));
	TRY(overlay_own_data(n, 0));
	TRY(tmpfs_load_contents(l, n->data->inode));
	n->inode.attr.size = n->data->inode->attr.size;
	n->inode.attr.blocks = n->data->inode->attr.blocks;
	return 0;
}

/* `*ret` is borrowed from the loader. */
static int load_node(const struct place *at, struct overlay_node **ret)
{
	SCOPED(inode) struct inode *inode = NULL;
	struct loader *l = at->loader;
	struct saved_attrs saved;
	struct inode *known;
	uint64_t number;

	TRY(load_numbered(l, &at->fs->sb, &number, &known));
	*ret = overlay_node(known);
	if (known)
		return load_require(l, !is_covered(*ret), "a mount point has another name");
	TRY(load_attrs(l, &saved));
	bool has_data = load_bool(l);

	TRY(make_node(at, &saved, has_data, &inode));
	struct overlay_node *n = *ret = overlay_node(inode);

	load_fields(l, n, node_fields);
	n->own_attrs |= !n->lower;
	n->own_xattrs |= !n->lower;
	if (n->own_attrs) {
		attrs_restore(inode, &saved);
		inode->attr.nlink = saved.attr.nlink;
		inode->attr.dev = inode->sb->dev;
	}
	TRY(xattrs_load(l, &n->xattrs));
	if (has_data)
		TRY(load_data(l, n));
	return loader_number(l, number, inode);
}

/* A mount point stays, whatever the snapshot has in its place. */
static int load_entry(struct loader *l, struct overlay_node *dir)
{
	const struct place at = { l, overlay_of(dir), dir, load_name(l) };
	struct overlay_entry saved = { 0 };
	struct overlay_node *n = NULL;

	load_fields(l, &saved, entry_fields);
	if (load_bool(l))
		TRY(load_node(&at, &n));
	TRY(load_status(l));
	n = held_at(&at) ?: n;
	struct overlay_entry *e =
		overlay_entry_find(dir, at.name) ?: overlay_entry_add(dir, at.name, n);

	if (!e)
		return -ENOMEM;
	e->shadows = saved.shadows;
	e->initial = saved.initial;
	return 0;
}

static int load_layer(struct loader *l, struct overlay *fs)
{
	struct overlay_node *root;

	dentry_invalidate(fs->sb.root);
	TRY(load_node(&(struct place){ l, fs, NULL, "/" }, &root));
	for (struct inode *dir; (dir = loader_next_directory(l));)
		while (load_bool(l))
			TRY(load_entry(l, overlay_node(dir)));
	return 0;
}

static int overlay_load(struct loader *l, void **ret)
{
	struct superblock_head head;

	TRY(superblock_load_head(l, &head));
	if (!head.given || head.given->type->object != &overlay_object)
		return superblock_missing(&head, "a throwaway layer");
	superblock_restore(l, &head, head.given);
	TRY(load_layer(l, CONTAINER_OF(head.given, struct overlay, sb)));
	*ret = superblock_activate(head.given);
	return 0;
}

OBJECT_TYPE(overlay_object) = { "layer", &superblock_object, overlay_save, overlay_load };

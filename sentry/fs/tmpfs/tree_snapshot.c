/*
 * A whole tmpfs in a snapshot. A given one is emptied first, but for its mount points and the way
 * to them, which stand in for the saved files of the same names.
 */
#include "sentry/fs/objects.h"
#include "sentry/fs/tmpfs.h"
#include "sentry/fs/tmpfs/private.h"

static int save_child(struct saver *s, struct inode *inode)
{
	return TRY(save_numbered(s, inode)) ? tmpfs_save_node(s, inode) : 0;
}

static int save_entries(struct saver *s, struct node *dir)
{
	save_int(s, dir->dir.entries_made);
	for (struct entry *e = NULL; (e = tmpfs_entry_after(dir, e));) {
		save_int(s, e->cookie - AFTER_DOTS);
		save_string(s, e->name);
		TRY(save_child(s, e->inode));
	}
	save_int(s, 0);
	return 0;
}

static const struct field tmpfs_fields[] = {
	FIELD(struct tmpfs_options, max_pages),
	FIELD(struct tmpfs_options, max_inodes),
	FIELD_BITS(struct tmpfs_options, mode, ALLPERMS),
	FIELD(struct tmpfs_options, uid),
	FIELD(struct tmpfs_options, gid),
	{ 0 },
};

static int tmpfs_save(struct saver *s, void *object)
{
	struct superblock *sb = object;
	struct inode *root = sb->root->inode;

	superblock_save_head(s, sb);
	save_fields(s, &tmpfs_of(sb)->options, tmpfs_fields);
	save_uint(s, tmpfs_of(sb)->remounted);
	save_uint(s, RB_EMPTY(&node_of(root)->dir.by_name));
	TRY(save_child(s, root));
	for (struct inode *dir; (dir = saver_next_directory(s));)
		TRY(save_entries(s, node_of(dir)));
	return 0;
}

static bool is_in_use(const struct inode *inode)
{
	return inode->name || inode == inode->sb->root->inode;
}

static void remove_unused(struct node *dir)
{
	for (struct entry *e = tmpfs_entry_after(dir, NULL), *next; e; e = next) {
		next = tmpfs_entry_after(dir, e);
		if (is_in_use(e->inode))
			e->inode->attr.ino = ++dir->inode.sb->last_ino;
		else
			tmpfs_entry_destroy(dir, e);
	}
}

static void empty(struct tmpfs *fs)
{
	struct node *dir, *next;

	dentry_invalidate(fs->sb.root);
	LIST_FOREACH_SAFE(dir, &fs->directories, link, next) {
		if (is_in_use(&dir->inode))
			remove_unused(dir);
		else
			tmpfs_directory_dissolve(dir);
	}
}

/* Gives a file that stays the attributes of the one that was loaded in its place. */
static int keep(struct loader *l, struct inode *kept, struct inode *loaded,
		const struct saved_attrs *saved)
{
	struct xattrs *from = &node_of(loaded)->xattrs, *to = &node_of(kept)->xattrs;

	if (inode_is_dir(kept) != inode_is_dir(loaded))
		return error_set(-ENOTDIR, "a mount point in %s is of another kind in the snapshot",
				 kept->sb->given_at ?: "a tmpfs");
	attrs_restore(kept, saved);
	kept->attr.dev = kept->sb->dev;
	xattrs_swap(from, to);
	return 0;
}

/* `kept` may be NULL. A further link to a file that has come before is `*ret` too. */
static int load_child(struct loader *l, struct superblock *sb, struct inode *kept,
		      struct inode **ret)
{
	struct saved_attrs saved;
	struct inode *known;
	uint64_t number;

	TRY(load_numbered(l, sb, &number, &known));
	if (known && !kept) {
		TRY(tmpfs_charge_inode(tmpfs_of(sb)));
		known->attr.nlink++;
		*ret = inode_get(known);
	}
	if (known)
		return 0;
	/* What stands in has been counted already. */
	tmpfs_of(sb)->inodes -= kept != NULL;
	int result = tmpfs_load_node(l, sb, &saved, ret);

	tmpfs_of(sb)->inodes += kept != NULL;
	TRY(result);
	if (kept)
		TRY(keep(l, kept, *ret, &saved));
	else if (inode_is_dir(*ret))
		tmpfs_directory_adopt(node_of(*ret));
	return loader_number(l, number, kept ?: *ret);
}

static int load_entry(struct loader *l, struct node *dir, int64_t place)
{
	SCOPED(inode) struct inode *inode = NULL;
	const char *name = load_name(l);
	struct entry *e = tmpfs_entry_find(dir, name);

	TRY(load_require(l, !e || e->cookie > place + AFTER_DOTS, "a name is there twice"));
	TRY(load_child(l, dir->inode.sb, e ? e->inode : NULL, &inode));
	if (!e)
		return tmpfs_entry_add(dir, name, inode, place) ? 0 : -ENOMEM;
	tmpfs_entry_place(dir, e, place);
	return 0;
}

/* The names that stay go behind all that were saved, until they meet their own. */
static void make_way(struct node *dir, int64_t places)
{
	int64_t before = dir->dir.entries_made;

	dir->dir.entries_made = MAX(before, places);
	for (struct entry *e;
	     (e = tmpfs_entry_after(dir, NULL)) && e->cookie <= before + AFTER_DOTS;)
		tmpfs_entry_place(dir, e, ++dir->dir.entries_made);
}

static int load_entries(struct loader *l, struct node *dir)
{
	int64_t places = load_int(l, 0, INT64_MAX / 2), last = 0;

	make_way(dir, places);
	for (int64_t place; (place = load_int(l, 0, places)); last = place) {
		TRY(load_require(l, place > last, "a directory is out of order"));
		TRY(load_entry(l, dir, place));
	}
	return load_status(l);
}

static int load_tree(struct loader *l, struct superblock *sb)
{
	SCOPED(inode) struct inode *root = NULL;

	empty(tmpfs_of(sb));
	TRY(load_child(l, sb, sb->root->inode, &root));
	for (struct inode *dir; (dir = loader_next_directory(l));)
		TRY(load_entries(l, node_of(dir)));
	return 0;
}

static int tmpfs_create_object(struct loader *l, void **ret)
{
	SCOPED(superblock) struct superblock *sb = NULL;
	struct tmpfs_options options = { 0 };
	struct superblock_head head;

	TRY(superblock_load_head(l, &head));
	load_fields(l, &options, tmpfs_fields);
	bool remounted = load_bool(l);

	/* Nothing is lost if the restorer lacks one that was empty. */
	if (load_bool(l) && !(head.given && head.given->type == &tmpfs_type))
		head.given_at = "";
	TRY(load_status(l));
	TRY(superblock_find_or_make(l, &head, &tmpfs_type, &sb));
	if (!sb->given_at || (restorer_of(l)->administers && remounted))
		tmpfs_of(sb)->options = options;
	tmpfs_of(sb)->remounted = remounted;
	TRY(load_tree(l, sb));
	*ret = MOVE(sb);
	return 0;
}

OBJECT_TYPE(tmpfs_object) = { "tmpfs", &superblock_object, tmpfs_save, tmpfs_create_object };

/*
 * tmpfs directories. Each name has a cookie, greater than any before it, and a listing goes from
 * the newest to the oldest: so a position stays good whatever comes or goes, and a program that
 * renames what it lists does not meet it again.
 */
#include <dirent.h>
#include <stdio.h>

#include "sentry/fs/tmpfs/private.h"
#include "sentry/sync/heap.h"

static int compare_names(const struct entry *a, const struct entry *b)
{
	return strcmp(a->name, b->name);
}

static int newest_first(const struct entry *a, const struct entry *b)
{
	return COMPARE(b->cookie, a->cookie);
}

RB_DEFINE(name_tree, entry, by_name, compare_names)
RB_DEFINE(cookie_tree, entry, by_cookie, newest_first)

static struct node *parent_of(const struct dentry *d)
{
	return node_of(d->parent->inode);
}

struct entry *tmpfs_entry_find(struct node *dir, const char *name)
{
	return RB_FIND(name_tree, &dir->dir.by_name, &(struct entry){ .name = name });
}

struct entry *tmpfs_entry_after(struct node *dir, struct entry *e)
{
	return e ? RB_PREV(cookie_tree, NULL, e) : RB_MAX(cookie_tree, &dir->dir.by_cookie);
}

void tmpfs_entry_place(struct node *dir, struct entry *e, int64_t place)
{
	RB_REMOVE(cookie_tree, &dir->dir.by_cookie, e);
	e->cookie = AFTER_DOTS + place;
	BUG_ON(RB_INSERT(cookie_tree, &dir->dir.by_cookie, e));
}

static struct entry *entry_of(const struct dentry *d)
{
	return tmpfs_entry_find(parent_of(d), d->name);
}

static struct entry *entry_new(const char *name)
{
	struct entry *e = heap_alloc(sizeof(*e) + strlen(name) + 1);

	if (e)
		e->name = memcpy(e->text, name, strlen(name));
	return e;
}

static void entry_insert(struct node *dir, struct entry *e, struct inode *inode)
{
	e->inode = inode_get(inode);
	e->cookie = AFTER_DOTS + ++dir->dir.entries_made;
	RB_INSERT(name_tree, &dir->dir.by_name, e);
	RB_INSERT(cookie_tree, &dir->dir.by_cookie, e);
	dir->inode.attr.size += ENTRY_SIZE;
	dir->inode.attr.nlink += inode_is_dir(inode);
}

struct entry *tmpfs_entry_add(struct node *dir, const char *name, struct inode *inode,
			      int64_t place)
{
	struct entry *e = entry_new(name);
	int64_t made = dir->dir.entries_made;

	dir->dir.entries_made = place - 1;
	if (e)
		entry_insert(dir, e, inode);
	dir->dir.entries_made = made;
	return e;
}

void tmpfs_entry_destroy(struct node *dir, struct entry *e)
{
	RB_REMOVE(name_tree, &dir->dir.by_name, e);
	RB_REMOVE(cookie_tree, &dir->dir.by_cookie, e);
	dir->inode.attr.size -= ENTRY_SIZE;
	dir->inode.attr.nlink -= inode_is_dir(e->inode);
	inode_put(e->inode);
	heap_free(e);
}

/* Makes a name lead to another inode, and keeps its place in listings. */
static void entry_retarget(struct node *dir, struct entry *e, struct inode *inode)
{
	SCOPED(inode) struct inode *old = e->inode;

	dir->inode.attr.nlink += inode_is_dir(inode) - inode_is_dir(old);
	e->inode = inode_get(inode);
}

void tmpfs_directory_adopt(struct node *dir)
{
	dir->inode.attr.size = AFTER_DOTS * ENTRY_SIZE;
	inode_get(&dir->inode);
	LIST_INSERT_HEAD(&tmpfs_of(dir->inode.sb)->directories, dir, link);
}

void tmpfs_directory_dissolve(struct node *dir)
{
	while (!RB_EMPTY(&dir->dir.by_name))
		tmpfs_entry_destroy(dir, RB_ROOT(&dir->dir.by_name));
	dir->inode.attr.nlink = 0;
	LIST_REMOVE(dir, link);
	inode_put(&dir->inode);
}

int tmpfs_lookup(struct dentry *d, const char *rest, struct inode **ret)
{
	const struct entry *e = entry_of(d);

	if (!e)
		return d->name_len > NAME_MAX ? -ENAMETOOLONG : -ENOENT;
	*ret = inode_get(e->inode);
	return 0;
}

int tmpfs_create(struct dentry *d, const struct inode_spec *spec, struct inode **ret)
{
	SCOPED(heap) struct entry *e = entry_new(d->name);

	if (!e)
		return -ENOMEM;
	TRY(tmpfs_node_create(d->sb, spec, ret));
	if (S_ISDIR(spec->mode))
		tmpfs_directory_adopt(node_of(*ret));
	entry_insert(parent_of(d), MOVE(e), *ret);
	return 0;
}

int tmpfs_link(struct dentry *d, struct dentry *existing)
{
	SCOPED(heap) struct entry *e = entry_new(d->name);

	if (!e)
		return -ENOMEM;
	if (existing->inode->attr.nlink)
		TRY(tmpfs_charge_inode(tmpfs_of(d->sb)));
	existing->inode->attr.nlink++;
	entry_insert(parent_of(d), MOVE(e), existing->inode);
	return 0;
}

static int check_removable(struct inode *inode)
{
	return inode_is_dir(inode) && !RB_EMPTY(&node_of(inode)->dir.by_name) ? -ENOTEMPTY : 0;
}

static void drop_link(struct inode *inode)
{
	if (inode_is_dir(inode))
		tmpfs_directory_dissolve(node_of(inode));
	else if (--inode->attr.nlink)
		tmpfs_of(inode->sb)->inodes--;
}

int tmpfs_remove(struct dentry *d)
{
	struct entry *e = entry_of(d);

	if (!e)
		return -ENOENT;
	TRY(check_removable(e->inode));
	drop_link(e->inode);
	tmpfs_entry_destroy(parent_of(d), e);
	return 0;
}

/* Gives the name `to` to an inode, in place of any that has it unless the two are `exchanged`. */
static int take_name(struct dentry *to, struct inode *inode, bool exchanged)
{
	struct entry *e = entry_of(to);

	if (!e) {
		if (!(e = entry_new(to->name)))
			return -ENOMEM;
		entry_insert(parent_of(to), e, inode);
		return 0;
	}
	if (!exchanged) {
		TRY(check_removable(e->inode));
		drop_link(e->inode);
	}
	entry_retarget(parent_of(to), e, inode);
	return 0;
}

int tmpfs_rename(struct dentry *from, struct dentry *to, unsigned flags)
{
	struct entry *e = entry_of(from);

	if (!e)
		return -ENOENT;
	TRY(take_name(to, e->inode, flags & RENAME_EXCHANGE));
	if (flags & RENAME_EXCHANGE)
		entry_retarget(parent_of(from), e, to->inode);
	else
		tmpfs_entry_destroy(parent_of(from), e);
	return 0;
}

static int directory_read(struct file *f, struct dir_cursor *c)
{
	if (!dir_emit_dots(c, f))
		return 0;
	struct cookie_tree *tree = &node_of(f->inode)->dir.by_cookie;
	struct entry next = { .cookie = c->pos == AFTER_DOTS ? INT64_MAX : c->pos - 1 };
	struct entry *e = RB_NFIND(cookie_tree, tree, &next);

	while (e &&
	       dir_emit(c, e->name, e->inode->attr.ino, IFTODT(e->inode->attr.mode), e->cookie))
		e = RB_NEXT(cookie_tree, tree, e);
	return 0;
}

static int64_t directory_seek(struct file *f, int64_t offset, int whence)
{
	if (whence == SEEK_CUR)
		offset += f->pos;
	return (whence == SEEK_SET || whence == SEEK_CUR) && offset >= 0 ? offset : -EINVAL;
}

static int directory_sync(struct file *f, bool data_only)
{
	return 0;
}

const struct file_ops tmpfs_directory_ops = {
	.readdir = directory_read,
	.seek = directory_seek,
	.sync = directory_sync,
	.object = &opened_file_object,
};

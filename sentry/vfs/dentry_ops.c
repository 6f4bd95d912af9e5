/* Calls of the inode ops that change something, and what the cache and `attr` learn from them. */
#include <linux/fs.h>

#include "sentry/vfs/private.h"

static struct inode *change_begin(const struct dentry *entry)
{
	struct inode *dir = entry->parent->inode;

	dir->changer = sleeper_current();
	return dir;
}

static void change_drop(struct inode **dir)
{
	(*dir)->changer = NULL;
}

static void directory_changed(struct inode *dir)
{
	dir->version++;
	inode_touch_modified(dir);
}

int dentry_create(struct dentry *negative, const struct inode_spec *spec, struct dentry **ret)
{
	SCOPED(change) struct inode *dir = change_begin(negative);
	SCOPED(inode) struct inode *inode = NULL;

	if (!dir->ops->create)
		return S_ISREG(spec->mode) ? -EACCES : -EPERM;
	TRY(dir->ops->create(negative, spec, &inode));
	directory_changed(dir);
	SCOPED(dentry) struct dentry *d = dentry_instantiate(negative, inode);

	if (!ret)
		return 0;
	if (!d)
		return -ENOMEM;
	*ret = MOVE(d);
	return 0;
}

/* The next lookup asks the file system, which may show a link as another inode. */
static void forget_name(struct dentry *d)
{
	struct dentry *cached = dentry_find(d->parent, d->name);

	if (cached)
		dentry_invalidate(cached);
}

int dentry_link(struct dentry *negative, struct dentry *existing)
{
	SCOPED(change) struct inode *dir = change_begin(negative);

	if (!dir->ops->link)
		return -EPERM;
	/* A deleted file that a snapshot has brought back may be in another file system. */
	if (existing->inode->sb != dir->sb)
		return -EXDEV;
	TRY(dir->ops->link(negative, existing));
	directory_changed(dir);
	inode_touch_changed(existing->inode);
	existing->inode->linkable = false;
	forget_name(negative);
	return 0;
}

static void name_lost(struct dentry *d)
{
	inode_touch_changed(d->inode);
	d->inode->dead = inode_is_dir(d->inode);
	mounts_detach_from(d);
}

int dentry_remove(struct dentry *d)
{
	SCOPED(change) struct inode *dir = change_begin(d);

	if (!dir->ops->remove)
		return -EPERM;
	TRY(dir->ops->remove(d));
	directory_changed(dir);
	name_lost(d);
	forget_name(d);
	return 0;
}

int dentry_rename(struct dentry *from, struct dentry *to, unsigned flags)
{
	SCOPED(change) struct inode *from_dir = change_begin(from);
	SCOPED(change) struct inode *to_dir = change_begin(to);
	SCOPED(dentry_move) struct dentry_move move = { 0 };
	bool exchange = flags & RENAME_EXCHANGE;

	if (!from_dir->ops->rename)
		return -EPERM;
	TRY(dentry_move_prepare(&move, from, to));
	TRY(from_dir->ops->rename(from, to, flags));
	directory_changed(from_dir);
	directory_changed(to_dir);
	inode_touch_changed(from->inode);
	if (exchange)
		inode_touch_changed(to->inode);
	else if (to->inode)
		name_lost(to);
	dentry_move_commit(&move, from, to, exchange);
	return 0;
}

int dentry_tmpfile(struct dentry *dir, const struct inode_spec *spec, struct dentry **ret)
{
	SCOPED(inode) struct inode *inode = NULL;
	char name[sizeof("#18446744073709551615")];

	if (!dir->inode->ops->tmpfile)
		return -EOPNOTSUPP;
	TRY(dir->inode->ops->tmpfile(dir, spec, &inode));
	snprintf(name, sizeof(name), "#%lu", inode->attr.ino);
	struct dentry *d = dentry_uncached(dir, name, inode);

	if (!d)
		return -ENOMEM;
	*ret = d;
	return 0;
}

int dentry_refresh(struct dentry *d)
{
	return d->inode->ops->refresh ? d->inode->ops->refresh(d) : 0;
}

int dentry_permission(struct dentry *d, const struct cred *cred, unsigned may)
{
	int err = inode_permission(d->inode, cred, may);

	if (err != -EACCES || !d->inode->ops->refresh)
		return err;
	TRY(dentry_refresh(d));
	return inode_permission(d->inode, cred, may);
}

int dentry_permission_now(struct dentry *d, const struct cred *cred, unsigned may)
{
	if ((may & MAY_EXEC) || !cred_capable(cred, CAP_DAC_OVERRIDE))
		TRY(dentry_refresh(d));
	return inode_permission(d->inode, cred, may);
}

static void store_change(struct attr *attr, const struct attr_change *change)
{
	attr->ctime = inode_now();
	if (change->mask & ATTR_MODE)
		attr->mode = (attr->mode & S_IFMT) | change->mode;
	if (change->mask & ATTR_UID)
		attr->uid = change->uid;
	if (change->mask & ATTR_GID)
		attr->gid = change->gid;
	if (change->mask & ATTR_SIZE)
		attr->mtime = attr->ctime;
	if (change->mask & ATTR_ATIME)
		attr->atime = change->atime;
	if (change->mask & ATTR_MTIME)
		attr->mtime = change->mtime;
}

int dentry_setattr(struct dentry *d, const struct attr_change *change)
{
	struct inode *inode = d->inode;

	if (inode->ops->setattr)
		TRY(inode->ops->setattr(d, change));
	if (!inode_keeps_own_attrs(inode))
		store_change(&inode->attr, change);
	return 0;
}

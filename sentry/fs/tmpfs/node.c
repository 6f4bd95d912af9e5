/* What every kind of tmpfs inode has: its life, attributes and extended attributes. */
#include "sentry/fs/tmpfs/private.h"
#include "sentry/sync/heap.h"

static int node_tmpfile(struct dentry *dir, const struct inode_spec *spec, struct inode **ret)
{
	TRY(tmpfs_node_create(dir->sb, spec, ret));
	(*ret)->attr.nlink = 0;
	return 0;
}

static int node_open(struct file *f)
{
	f->ops = inode_is_dir(f->inode) ? &tmpfs_directory_ops : &tmpfs_file_ops;
	return 0;
}

static int node_refresh(struct dentry *d)
{
	struct node *n = node_of(d->inode);

	if (inode_is_regular(d->inode) && n->contents.mappings)
		contents_recount(n);
	return 0;
}

static int node_setattr(struct dentry *d, const struct attr_change *change)
{
	struct node *n = node_of(d->inode);

	if (!inode_is_regular(d->inode))
		return 0;
	if (change->mask & ATTR_MODE && n->contents.seals & F_SEAL_EXEC &&
	    (change->mode ^ d->inode->attr.mode) & ANY_EXEC)
		return -EPERM;
	if (!(change->mask & ATTR_SIZE))
		return 0;
	HOLD(&n->contents.lock);
	TRY(tmpfs_check_size(n, change->size));
	return contents_resize(n, change->size);
}

static ssize_t node_readlink(struct dentry *d, char *buffer, size_t size)
{
	size_t len = MIN(size, (size_t)d->inode->attr.size);

	memcpy(buffer, node_of(d->inode)->target, len);
	return len;
}

static ssize_t node_getxattr(struct dentry *d, const char *name, void *value, size_t size)
{
	return xattrs_get(&node_of(d->inode)->xattrs, name, value, size);
}

static ssize_t node_listxattr(struct dentry *d, char *names, size_t size)
{
	return xattrs_list(&node_of(d->inode)->xattrs, names, size);
}

static int node_setxattr(struct dentry *d, const char *name, const void *value, size_t size,
			 int flags)
{
	return xattrs_set(&node_of(d->inode)->xattrs, name, value, size, flags);
}

static int node_removexattr(struct dentry *d, const char *name)
{
	return xattrs_remove(&node_of(d->inode)->xattrs, name);
}

static void node_destroy(struct inode *inode)
{
	struct node *n = node_of(inode);

	if (inode_is_regular(inode))
		contents_release(n);
	else if (S_ISLNK(inode->attr.mode))
		heap_free(n->target);
	tmpfs_of(inode->sb)->inodes--;
	xattrs_clear(&n->xattrs);
	heap_free(n);
}

static const struct object_type *node_object(struct inode *inode)
{
	return inode->attr.nlink && inode->sb->active ? &numbered_inode_object
						      : &nameless_inode_object;
}

static const struct inode_ops node_ops = {
	.lookup = tmpfs_lookup,
	.create = tmpfs_create,
	.link = tmpfs_link,
	.remove = tmpfs_remove,
	.rename = tmpfs_rename,
	.tmpfile = node_tmpfile,
	.open = node_open,
	.refresh = node_refresh,
	.setattr = node_setattr,
	.readlink = node_readlink,
	.getxattr = node_getxattr,
	.listxattr = node_listxattr,
	.setxattr = node_setxattr,
	.removexattr = node_removexattr,
	.destroy = node_destroy,
	.object = node_object,
};

int tmpfs_node_create(struct superblock *sb, const struct inode_spec *spec, struct inode **ret)
{
	SCOPED(heap) struct node *n = NEW(struct node);
	SCOPED(heap) char *target = S_ISLNK(spec->mode) ? heap_string(spec->target) : NULL;

	if (!n || (S_ISLNK(spec->mode) && !target))
		return -ENOMEM;
	TRY(tmpfs_charge_inode(tmpfs_of(sb)));
	inode_init(&n->inode, sb, &node_ops, spec);
	if (target) {
		n->inode.attr.size = (int64_t)strlen(target);
		n->target = MOVE(target);
	} else if (S_ISREG(spec->mode)) {
		n->contents.seals = F_SEAL_SEAL;
	}
	*ret = &MOVE(n)->inode;
	return 0;
}

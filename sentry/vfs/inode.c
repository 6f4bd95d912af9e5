#include "sentry/vfs/inode.h"

#include <linux/magic.h>
#include <sys/sysmacros.h>

#include "sentry/abi/address.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/dentry.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/policy.h"
#include "sentry/vfs/private.h"

enum {
	PID_FS_MAGIC_NUMBER = 0x50494446,
	FIRST_DYNAMIC_MINOR = 16,
};

static const struct superblock_ops no_ops;
static LIST_HEAD(, superblock) active_superblocks;
static unsigned next_minor = FIRST_DYNAMIC_MINOR;

#define PSEUDO(kind, type_name, type_magic)                                                        \
	[kind] = { .ref = { 1 },                                                                   \
		   .active = 1,                                                                    \
		   .type = &(const struct fs_type){ type_name, type_magic, FS_INTERNAL },          \
		   .ops = &no_ops,                                                                 \
		   .dev = (kind) + 1 }

static struct superblock pseudo_superblocks[PSEUDO_FS_COUNT] = {
	PSEUDO(PSEUDO_ANON, "anon_inodefs", ANON_INODE_FS_MAGIC),
	PSEUDO(PSEUDO_PIPE, "pipefs", PIPEFS_MAGIC),
	PSEUDO(PSEUDO_SOCKET, "sockfs", SOCKFS_MAGIC),
	PSEUDO(PSEUDO_PID, "pidfs", PID_FS_MAGIC_NUMBER),
	PSEUDO(PSEUDO_NAMESPACE, "nsfs", NSFS_MAGIC),
};

struct superblock *superblock_pseudo(enum pseudo_fs kind)
{
	struct superblock *sb = &pseudo_superblocks[kind];

	sb->user_ns = user_ns_first();
	return sb;
}

void superblock_init(struct superblock *sb, const struct fs_type *type,
		     const struct superblock_ops *ops)
{
	*sb = (struct superblock){
		.active = 1,
		.type = type,
		.ops = ops ?: &no_ops,
		.dev = makedev(0, next_minor++),
		.user_ns = user_ns_get(user_ns_first()),
	};
	ref_init(&sb->ref);
	LIST_INSERT_HEAD(&active_superblocks, sb, link);
}

int superblock_set_root(struct superblock *sb, struct inode *root)
{
	sb->root = dentry_alone(root, "");
	return sb->root ? 0 : -ENOMEM;
}

static void superblock_put(struct superblock *sb)
{
	if (!ref_put(&sb->ref))
		return;
	user_ns_put(sb->user_ns);
	heap_free(sb->given_at);
	file_policy_put(sb->policy);
	if (sb->ops->destroy)
		sb->ops->destroy(sb);
	else
		heap_free(sb);
}

struct superblock *superblock_activate(struct superblock *sb)
{
	BUG_ON(sb->active++ <= 0);
	return sb;
}

void superblock_deactivate(struct superblock *sb)
{
	if (--sb->active)
		return;
	LIST_REMOVE(sb, link);
	notify_unmounted(sb);
	if (sb->root) {
		dentry_invalidate(sb->root);
		dentry_put(MOVE(sb->root));
	}
	dentries_reclaim_all_of(sb);
	if (sb->ops->shutdown)
		sb->ops->shutdown(sb);
	superblock_put(sb);
}

void superblock_renumber(struct superblock *sb, dev_t dev)
{
	sb->dev = dev;
	if (sb->root)
		sb->root->inode->attr.dev = dev;
	next_minor = MAX(next_minor, minor(dev) + 1);
}

struct superblock *superblock_next(const struct superblock *sb)
{
	return sb ? LIST_NEXT(sb, link) : LIST_FIRST(&active_superblocks);
}

struct abi_timespec inode_now(void)
{
	return timespec_from_ns(clock_realtime());
}

void inode_init(struct inode *inode, struct superblock *sb, const struct inode_ops *ops,
		const struct inode_spec *spec)
{
	static const struct inode_ops no_inode_ops;
	struct abi_timespec now = inode_now();

	*inode = (struct inode){ .ops = ops ?: &no_inode_ops, .sb = sb };
	inode->attr = (struct attr){
		.ino = ++sb->last_ino,
		.dev = sb->dev,
		.rdev = spec->rdev,
		.mode = spec->mode,
		.nlink = S_ISDIR(spec->mode) ? 2 : 1,
		.uid = spec->uid,
		.gid = spec->gid,
		.blksize = PAGE_SIZE,
		.atime = now,
		.mtime = now,
		.ctime = now,
		.btime = now,
	};
	ref_init(&inode->ref);
	ref_get(&sb->ref);
}

struct inode *inode_get(struct inode *inode)
{
	ref_get(&inode->ref);
	return inode;
}

void inode_put(struct inode *inode)
{
	struct superblock *sb = inode->sb;

	if (!ref_put(&inode->ref))
		return;
	audit_tap_end(&inode->tap);
	if (inode->ops->destroy)
		inode->ops->destroy(inode);
	else
		heap_free(inode);
	superblock_put(sb);
}

void inode_touch_modified(struct inode *inode)
{
	if (!inode_keeps_own_attrs(inode))
		inode->attr.mtime = inode->attr.ctime = inode_now();
}

void inode_touch_changed(struct inode *inode)
{
	if (!inode_keeps_own_attrs(inode))
		inode->attr.ctime = inode_now();
}

static bool can_store(const struct id_map *map, uint32_t id)
{
	return id == ID_INVALID || id_map_inside(map, id) != ID_INVALID;
}

int superblock_check_owner(const struct superblock *sb, uid_t uid, gid_t gid)
{
	const struct user_ns *ns = sb->user_ns;

	return can_store(&ns->uid_map, uid) && can_store(&ns->gid_map, gid) ? 0 : -EOVERFLOW;
}

static unsigned rights_by_mode(const struct attr *attr, const struct cred *cred)
{
	if (cred->fsuid == attr->uid)
		return attr->mode >> 6;
	return cred_in_group(cred, attr->gid) ? attr->mode >> 3 : attr->mode;
}

bool inode_capable(const struct inode *inode, const struct cred *cred, int cap)
{
	return cred_capable_over(cred, inode->attr.uid, inode->attr.gid, cap);
}

int inode_mode_permission(const struct inode *inode, const struct cred *cred, unsigned may)
{
	bool dir = inode_is_dir(inode);

	if (!(may & ~rights_by_mode(&inode->attr, cred)))
		return 0;
	if ((dir ? !(may & MAY_WRITE) : may == MAY_READ) &&
	    inode_capable(inode, cred, CAP_DAC_READ_SEARCH))
		return 0;
	if (!dir && (may & MAY_EXEC) && !(inode->attr.mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
		return -EACCES;
	return inode_capable(inode, cred, CAP_DAC_OVERRIDE) ? 0 : -EACCES;
}

int inode_permission(struct inode *inode, const struct cred *cred, unsigned may)
{
	if (inode->ops->permission)
		return inode->ops->permission(inode, cred, may);
	return inode_mode_permission(inode, cred, may);
}

bool inode_owner_or_capable(const struct inode *inode, const struct cred *cred)
{
	return cred->fsuid == inode->attr.uid ||
	       ((cred->cap_effective & BIT(CAP_FOWNER)) &&
		id_map_inside(&cred->user_ns->uid_map, inode->attr.uid) != ID_INVALID);
}

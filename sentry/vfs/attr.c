/* Reading and changing what a path's inode says of itself. */
#include <linux/fs.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/resource.h>

#include "lib/log.h"
#include "sentry/vfs/caller.h"
#include "sentry/vfs/landlock.h"
#include "sentry/vfs/locks.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/policy.h"
#include "sentry/vfs/private.h"
#include "sentry/vfs/xattr.h"

enum {
	RELATIME_SECONDS = 24 * 60 * 60
};

int vfs_access(const struct path *path, const struct cred *cred, unsigned may)
{
	struct inode *inode = path_inode(path);
	bool changes = (may & MAY_WRITE) && !inode_is_special(inode);

	if ((may & MAY_EXEC) && inode_is_regular(inode) && (path->mount->flags & MOUNT_NOEXEC))
		return -EACCES;
	if (changes && inode->sb->read_only)
		return -EROFS;
	if (may)
		TRY(dentry_permission_now(path->dentry, cred, may));
	return changes ? mount_check_writable(path->mount) : 0;
}

int path_check_writable(const struct path *path)
{
	return policy_check(path, MAY_WRITE) ?: mount_check_writable(path->mount);
}

int vfs_getattr(const struct path *path, struct attr *ret)
{
	TRY(dentry_refresh(path->dentry));
	*ret = path_inode(path)->attr;
	return 0;
}

static bool not_before(struct abi_timespec a, struct abi_timespec b)
{
	return (COMPARE(a.sec, b.sec) ?: COMPARE(a.nsec, b.nsec)) >= 0;
}

void path_touch_accessed(const struct path *path)
{
	struct inode *inode = path_inode(path);
	struct attr *attr = &inode->attr;
	unsigned flags = path->mount->flags;

	if (inode_keeps_own_attrs(inode) || mount_is_read_only(path->mount) ||
	    (inode->flags & FS_NOATIME_FL) || (flags & MOUNT_NOATIME) ||
	    ((flags & MOUNT_NODIRATIME) && inode_is_dir(inode)))
		return;
	struct abi_timespec now = inode_now();

	if ((flags & MOUNT_STRICTATIME) || not_before(attr->mtime, attr->atime) ||
	    not_before(attr->ctime, attr->atime) || now.sec - attr->atime.sec >= RELATIME_SECONDS)
		attr->atime = now;
}

static bool may_keep_setgid(const struct inode *inode, const struct cred *cred, gid_t gid)
{
	return cred_in_group(cred, gid) || inode_capable(inode, cred, CAP_FSETID);
}

/* Set-group-id without group execute marks no program, and its group may keep it. */
static mode_t set_id_bits(const struct inode *inode, const struct cred *cred)
{
	mode_t mode = inode->attr.mode;

	if (!(mode & S_ISGID) ||
	    (!(mode & S_IXGRP) && may_keep_setgid(inode, cred, inode->attr.gid)))
		return mode & S_ISUID;
	return mode & (S_ISUID | S_ISGID);
}

static void clear_mode_bits(const struct inode *inode, mode_t bits, struct attr_change *change)
{
	change->mask |= bits ? ATTR_MODE : 0;
	change->mode = inode->attr.mode & MODE_PERMISSIONS & ~bits;
}

static void remove_capabilities(struct dentry *d)
{
	if (!d->inode->has_capabilities)
		return;
	d->inode->has_capabilities = false;
	IGNORE(d->inode->ops->removexattr(d, XATTR_CAPABILITY));
}

bool inode_has_privileges(const struct inode *inode)
{
	const struct inode *common = inode_common(inode);

	return ((inode->attr.mode | common->attr.mode) & (S_ISUID | S_ISGID)) ||
	       common->set_id_keepers || inode->has_capabilities;
}

int path_remove_privileges(const struct path *path, const struct cred *cred)
{
	struct inode *inode = path_inode(path);
	struct attr_change change = { 0 };

	if (!inode_has_privileges(inode))
		return 0;
	remove_capabilities(path->dentry);
	TRY(dentry_refresh(path->dentry));
	clear_mode_bits(inode, set_id_bits(inode, cred), &change);
	if (!change.mask || cred_capable(cred, CAP_FSETID))
		return 0;
	return dentry_setattr(path->dentry, &change);
}

static int check_owner_change(const struct inode *inode, const struct cred *cred,
			      const struct attr_change *change)
{
	bool owner = cred->fsuid == inode->attr.uid;

	if (inode_capable(inode, cred, CAP_CHOWN))
		return 0;
	if ((change->mask & ATTR_UID) && !(owner && change->uid == inode->attr.uid))
		return -EPERM;
	if ((change->mask & ATTR_GID) &&
	    !(owner && (change->gid == inode->attr.gid || cred_in_group(cred, change->gid))))
		return -EPERM;
	return 0;
}

static int check_change(struct dentry *d, const struct cred *cred, const struct attr_change *change)
{
	const unsigned both_now = ATTR_ATIME_NOW | ATTR_MTIME_NOW;

	if (!(d->inode->attr.mode & S_IFMT) ||
	    ((change->mask & ATTR_MODE) && S_ISLNK(d->inode->attr.mode)))
		return -EOPNOTSUPP;
	TRY(check_owner_change(d->inode, cred, change));
	if (inode_owner_or_capable(d->inode, cred))
		return 0;
	if ((change->mask & both_now) == both_now && !(change->mask & ATTR_MODE))
		return dentry_permission(d, cred, MAY_WRITE);
	return change->mask & (ATTR_MODE | ATTR_ATIME | ATTR_MTIME) ? -EPERM : 0;
}

static uint32_t event_of(unsigned mask)
{
	unsigned times = mask & (ATTR_ATIME | ATTR_MTIME);
	uint32_t event = mask & (ATTR_MODE | ATTR_UID | ATTR_GID) ? IN_ATTRIB : 0;

	if (times == ATTR_ATIME)
		return event | IN_ACCESS;
	if (times == ATTR_MTIME)
		return event | IN_MODIFY;
	return times ? IN_ATTRIB : event;
}

static int apply_change(struct dentry *d, const struct cred *cred, struct attr_change *change)
{
	gid_t gid = change->mask & ATTR_GID ? change->gid : d->inode->attr.gid;

	TRY(check_change(d, cred, change));
	if (!may_keep_setgid(d->inode, cred, gid))
		change->mode &= ~S_ISGID;
	TRY(dentry_setattr(d, change));
	notify_dentry(d, event_of(change->mask));
	return 0;
}

int vfs_setattr(const struct path *path, const struct cred *cred, const struct attr_change *change)
{
	struct attr_change checked = *change;

	checked.mode &= MODE_PERMISSIONS;
	if (change->mask & ATTR_ATIME_NOW)
		checked.atime = inode_now();
	if (change->mask & ATTR_MTIME_NOW)
		checked.mtime = change->mask & ATTR_ATIME_NOW ? checked.atime : inode_now();
	TRY(path_check_writable(path));
	HOLD(inode_attr_lock(path_inode(path)));
	TRY(dentry_refresh(path->dentry));
	return apply_change(path->dentry, cred, &checked);
}

int vfs_chown(const struct path *path, const struct cred *cred, uid_t uid, gid_t gid)
{
	struct inode *inode = path_inode(path);
	struct attr_change change = {
		.mask = (uid != ID_INVALID ? ATTR_UID : 0) | (gid != ID_INVALID ? ATTR_GID : 0),
		.uid = uid,
		.gid = gid,
	};

	TRY(path_check_writable(path));
	HOLD(inode_attr_lock(inode));
	TRY(dentry_refresh(path->dentry));
	TRY(superblock_check_owner(inode->sb, uid, gid));
	if (!inode_is_dir(inode))
		clear_mode_bits(inode, set_id_bits(inode, cred), &change);
	TRY(apply_change(path->dentry, cred, &change));
	remove_capabilities(path->dentry);
	return 0;
}

int vfs_get_flags(const struct path *path)
{
	const struct inode *inode = path_inode(path);
	bool has_flags = inode_is_regular(inode) || inode_is_dir(inode);

	if (!has_flags || inode->sb->type->magic != TMPFS_MAGIC || inode_keeps_own_attrs(inode))
		return -ENOTTY;
	return (int)inode->flags;
}

int vfs_set_flags(const struct path *path, const struct cred *cred, unsigned flags)
{
	struct inode *inode = path_inode(path);

	TRY(path_check_writable(path));
	TRY(vfs_get_flags(path));
	if (!inode_owner_or_capable(inode, cred))
		return -EPERM;
	if (flags & (FS_IMMUTABLE_FL | FS_APPEND_FL)) {
		if (!cred_capable(cred, CAP_LINUX_IMMUTABLE))
			return -EPERM;
		log_unsupported("immutable and append-only files");
	}
	if (flags & ~(FS_NODUMP_FL | FS_NOATIME_FL))
		return -EOPNOTSUPP;
	inode->flags = flags;
	inode_touch_changed(inode);
	return 0;
}

int inode_check_growth(const struct inode *inode, int64_t size)
{
	if (size <= inode->attr.size || (uint64_t)size <= caller_limit(RLIMIT_FSIZE))
		return 0;
	caller_raise(SIGXFSZ);
	return -EFBIG;
}

int path_resize(const struct path *path, const struct cred *cred, int64_t size, struct file *f)
{
	struct attr_change change = { .mask = ATTR_SIZE, .size = size, .file = f };

	HOLD(inode_attr_lock(path_inode(path)));
	if (path_inode(path)->writers < 0)
		return -ETXTBSY;
	TRY(inode_check_growth(path_inode(path), size));
	TRY(path_remove_privileges(path, cred));
	TRY(dentry_setattr(path->dentry, &change));
	notify_dentry(path->dentry, IN_MODIFY);
	return 0;
}

int vfs_truncate(const struct path *path, const struct cred *cred, int64_t size)
{
	struct inode *inode = path_inode(path);

	if (!inode_is_regular(inode))
		return inode_is_dir(inode) ? -EISDIR : -EINVAL;
	TRY(path_check_writable(path));
	TRY(dentry_permission_now(path->dentry, cred, MAY_WRITE));
	TRY(leases_break(inode, true, false));
	TRY(landlock_check(cred, path, LANDLOCK_TRUNCATE));
	return path_resize(path, cred, size, NULL);
}

ssize_t vfs_readlink(const struct path *path, char *buffer, size_t size)
{
	const struct inode *inode = path_inode(path);

	if (!S_ISLNK(inode->attr.mode) || !inode->ops->readlink)
		return -EINVAL;
	path_touch_accessed(path);
	return inode->ops->readlink(path->dentry, buffer, size);
}

int dentry_statfs(struct dentry *d, struct fs_stats *ret)
{
	*ret = (struct fs_stats){ .block_size = PAGE_SIZE, .magic = d->sb->type->magic };
	return d->sb->ops->statfs ? d->sb->ops->statfs(d, ret) : 0;
}

int vfs_statfs(const struct path *path, struct fs_stats *ret)
{
	return dentry_statfs(path->dentry, ret);
}

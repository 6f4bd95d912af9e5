/* Opening by name: finding or making the file, and the checks that come before file_open(). */
#include "sentry/vfs/landlock.h"
#include "sentry/vfs/policy.h"
#include "sentry/vfs/private.h"
#include "sentry/vfs/walk.h"

#define O_TMPFILE_BIT (O_TMPFILE & ~O_DIRECTORY)
#define LANDLOCK_AFTER_OPEN (LANDLOCK_TRUNCATE | LANDLOCK_IOCTL_DEV)

static unsigned rights_needed(unsigned flags)
{
	static const unsigned by_access[] = { MAY_READ, MAY_WRITE, MAY_READ | MAY_WRITE,
					      MAY_READ | MAY_WRITE };

	return by_access[flags & O_ACCMODE] | (flags & O_TRUNC ? MAY_WRITE : 0);
}

static bool opens_devices(const struct mount *m)
{
	unsigned flags = m->sb->type->flags;

	if ((m->flags & MOUNT_NODEV) || (flags & FS_NO_DEVICES))
		return false;
	return m->sb->user_ns == user_ns_first() || (flags & FS_OWN_DEVICES);
}

static int check_type(const struct path *path, unsigned may)
{
	const struct inode *inode = path_inode(path);
	mode_t mode = inode->attr.mode;

	if (S_ISLNK(mode))
		return -ELOOP;
	if (S_ISDIR(mode) && (may & MAY_WRITE))
		return -EISDIR;
	if ((may & MAY_EXEC) && (!S_ISREG(mode) || (path->mount->flags & MOUNT_NOEXEC)))
		return -EACCES;
	if ((S_ISCHR(mode) || S_ISBLK(mode)) && !opens_devices(path->mount))
		return -EACCES;
	return 0;
}

static int check_open(const struct path *path, const struct cred *cred, unsigned flags,
		      unsigned may)
{
	struct inode *inode = path_inode(path);

	TRY(check_type(path, may));
	TRY(policy_check(path, may));
	if ((may & MAY_WRITE) && inode_is_regular(inode) &&
	    (inode->sb->read_only || (flags & O_TRUNC)))
		TRY(mount_check_writable(path->mount));
	TRY(dentry_permission_now(path->dentry, cred, may));
	return (flags & O_NOATIME) && !inode_owner_or_capable(inode, cred) ? -EPERM : 0;
}

static uint64_t landlock_needed(const struct inode *inode, unsigned flags)
{
	unsigned access = flags & O_ACCMODE;
	uint64_t needed = access == O_WRONLY || access == O_RDWR ? LANDLOCK_WRITE_FILE : 0;

	if (access == O_RDONLY || access == O_RDWR)
		needed |= inode_is_dir(inode) ? LANDLOCK_READ_DIR : LANDLOCK_READ_FILE;
	if ((flags & O_TRUNC) && inode_is_regular(inode))
		needed |= LANDLOCK_TRUNCATE;
	return needed;
}

static int open_confined(const struct path *path, const struct cred *cred, unsigned flags,
			 struct file **ret)
{
	uint64_t denied = landlock_denied(cred, path, LANDLOCK_ALL_FS);

	if (denied & landlock_needed(path_inode(path), flags))
		return -EACCES;
	TRY(file_open(path, flags, cred, ret));
	(*ret)->landlock_denied = denied & LANDLOCK_AFTER_OPEN;
	return 0;
}

int vfs_open_path(const struct path *path, const struct cred *cred, unsigned flags,
		  struct file **ret)
{
	if (flags & O_PATH)
		return file_open(path, flags, cred, ret);
	TRY(check_open(path, cred, flags, rights_needed(flags)));
	return open_confined(path, cred, flags, ret);
}

int vfs_open_granted(const struct path *path, const struct cred *cred, unsigned flags,
		     struct file **ret)
{
	if (flags & O_PATH)
		return file_open(path, flags, cred, ret);
	TRY(policy_check(path, rights_needed(flags)));
	return open_confined(path, cred, flags, ret);
}

/* Returns whether it made the file. */
static int find_or_create(struct walk *w, const struct pathname *name, unsigned flags, mode_t mode,
			  struct dentry **ret)
{
	SCOPED(dentry) struct dentry *d = NULL;

	HOLD(&path_inode(&w->at)->lock);
	TRY(flags & O_EXCL ? walk_lookup_new(w, &d) : walk_lookup_last(w, &d));
	if (d->inode) {
		*ret = MOVE(d);
		return false;
	}
	struct inode_spec spec = inode_spec_in(path_inode(&w->at), name, S_IFREG | mode);

	spec.will_open = true;
	spec.open_flags = flags;
	TRY(entry_create(&w->at, d, name->cred, &spec, ret));
	return true;
}

/* One round at the last component: a WALK_ result, or WALK_CREATED. */
enum {
	WALK_CREATED = WALK_AGAIN + 1
};

static int create_last(struct walk *w, const struct pathname *name, unsigned flags, mode_t mode)
{
	SCOPED(dentry) struct dentry *d = NULL;

	if (w->kind != LAST_NAME)
		return walk_last(w, NULL);
	if (w->trailing_slash)
		return -EISDIR;
	int created = find_or_create(w, name, flags, mode, &d);

	/* The host made the name since it was looked up. */
	if (created == -EEXIST && !(flags & O_EXCL))
		created = find_or_create(w, name, flags, mode, &d);
	if (!TRY(created))
		return walk_last(w, d);
	path_set(&w->at, w->at.mount, d);
	return WALK_CREATED;
}

/* Only regular files and FIFOs are let off by the fs.protected_* settings. */
static bool is_planted(const struct inode *inode, mode_t dir_mode, uid_t dir_owner,
		       const struct cred *cred)
{
	const struct attr *attr = &inode->attr;

	return (dir_mode & S_ISVTX) && (dir_mode & S_IWOTH) && !S_ISREG(attr->mode) &&
	       !S_ISFIFO(attr->mode) && attr->uid != dir_owner && attr->uid != cred->fsuid;
}

static int open_creating(const struct pathname *name, unsigned lookup, unsigned flags, mode_t mode,
			 struct file **ret)
{
	WALK(w);
	mode_t dir_mode;
	uid_t dir_owner;
	int outcome;

	TRY(walk_to_parent(&w, name, flags & O_EXCL ? 0 : lookup));
	do {
		dir_mode = path_inode(&w.at)->attr.mode;
		dir_owner = path_inode(&w.at)->attr.uid;
		outcome = TRY(create_last(&w, name, flags, mode));
	} while (outcome == WALK_AGAIN);
	if (outcome == WALK_CREATED) {
		TRY(policy_check(&w.at, rights_needed(flags)));
		TRY(open_confined(&w.at, name->cred, flags & ~O_TRUNC, ret));
		(*ret)->created = true;
		return 0;
	}
	if (flags & O_EXCL)
		return -EEXIST;
	if (inode_is_dir(path_inode(&w.at)))
		return -EISDIR;
	if (is_planted(path_inode(&w.at), dir_mode, dir_owner, name->cred))
		return -EACCES;
	return vfs_open_path(&w.at, name->cred, flags, ret);
}

static int open_unnamed(const struct pathname *name, const struct path *dir, unsigned flags,
			mode_t mode, struct file **ret)
{
	SCOPED(dentry) struct dentry *d = NULL;

	TRY(path_check_writable(dir));
	TRY(superblock_check_owner(dir->dentry->sb, name->cred->fsuid, name->cred->fsgid));
	TRY(dentry_permission_now(dir->dentry, name->cred, MAY_WRITE | MAY_EXEC));
	struct inode_spec spec = inode_spec_in(path_inode(dir), name, S_IFREG | mode);

	spec.will_open = true;
	spec.open_flags = flags;
	TRY(dentry_tmpfile(dir->dentry, &spec, &d));
	d->inode->linkable = !(flags & O_EXCL);
	const struct path made = { dir->mount, d };

	TRY(policy_check(&made, rights_needed(flags)));
	return open_confined(&made, name->cred, flags & ~O_TRUNC, ret);
}

int open_check_flags(unsigned flags)
{
	if ((flags & O_CREAT) && (flags & O_DIRECTORY))
		return -EINVAL;
	if ((flags & O_TMPFILE_BIT) && (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY))
		return -EINVAL;
	return 0;
}

unsigned open_known_flags(unsigned flags)
{
	flags &= flags & O_PATH ? OPEN_PATH_FLAGS : OPEN_FLAGS;
	return flags & O_SYNC ? flags | O_DSYNC : flags;
}

int vfs_open(const struct pathname *name, unsigned flags, mode_t mode, struct file **ret)
{
	SCOPED(path) struct path path = { 0 };

	flags = open_known_flags(flags);
	mode &= MODE_PERMISSIONS;
	TRY(open_check_flags(flags));
	unsigned lookup = (flags & O_NOFOLLOW ? 0 : LOOKUP_FOLLOW) |
			  (flags & O_DIRECTORY ? LOOKUP_DIRECTORY : 0);

	if (flags & O_CREAT)
		return open_creating(name, lookup, flags, mode, ret);
	TRY(vfs_lookup(name, lookup, &path));
	if (flags & O_TMPFILE_BIT)
		return open_unnamed(name, &path, flags, mode, ret);
	return vfs_open_path(&path, name->cred, flags, ret);
}

int vfs_open_exec(const struct pathname *name, unsigned flags, struct file **ret)
{
	SCOPED(path) struct path path = { 0 };
	SCOPED(file) struct file *f = NULL;

	TRY(vfs_lookup(name, flags, &path));
	TRY(check_open(&path, name->cred, O_RDONLY, MAY_EXEC));
	TRY(landlock_check(name->cred, &path, LANDLOCK_EXECUTE));
	TRY(open_confined(&path, name->cred, O_RDONLY, &f));
	TRY(file_deny_write(f));
	if (file_settle_loans(f, false) < 0)
		return -ETXTBSY;
	*ret = MOVE(f);
	return 0;
}

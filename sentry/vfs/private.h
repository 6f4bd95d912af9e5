/* What the files of the VFS share among themselves. */
#pragma once

#include "sentry/vfs/vfs.h"

#define MODE_PERMISSIONS 07777

/* A dentry with no parent, which takes a reference to the inode; or NULL. */
MUST_USE struct dentry *dentry_alone(struct inode *inode, const char *name);

/* A child that is not cached, and so looks deleted; or NULL. */
MUST_USE struct dentry *dentry_uncached(struct dentry *parent, const char *name,
					struct inode *inode);

/* Records that the name of `negative` now leads to `inode`. Returns a reference, or NULL. */
MUST_USE struct dentry *dentry_instantiate(struct dentry *negative, struct inode *inode);

/* The names that two dentries have after a rename, allocated before it can no longer fail. */
struct dentry_move {
	struct dentry_name *from_name, *to_name;
};

MUST_USE int dentry_move_prepare(struct dentry_move *move, const struct dentry *from,
				 const struct dentry *to);
void dentry_move_commit(struct dentry_move *move, struct dentry *from, struct dentry *to,
			bool exchange);
void dentry_move_drop(struct dentry_move *move);

/* Checks access, asking the file system for fresh attributes before it refuses. Yields. */
MUST_USE int dentry_permission(struct dentry *d, const struct cred *cred, unsigned may);

/* The same, but also before it grants what the attributes could refuse. */
MUST_USE int dentry_permission_now(struct dentry *d, const struct cred *cred, unsigned may);

bool inode_capable(const struct inode *inode, const struct cred *cred, int cap);

static inline bool inode_keeps_own_attrs(const struct inode *inode)
{
	return inode->sb->type->flags & FS_OWN_ATTRS;
}

/* Whether its contents are a driver's, so that a read-only mount does not protect them. */
static inline bool inode_is_special(const struct inode *inode)
{
	return !inode_is_regular(inode) && !inode_is_dir(inode) && !S_ISLNK(inode->attr.mode);
}

static inline int mount_check_writable(const struct mount *m)
{
	return mount_is_read_only(m) ? -EROFS : 0;
}

/* The same, and the rules on files too. Yields. */
MUST_USE int path_check_writable(const struct path *path);

/* The mount on exactly this place, borrowed; or NULL. */
struct mount *mount_at(const struct mount *parent, const struct dentry *d);

/* A stack is measured once after any tree has changed, however many walks then cross it. */
const struct mount_stack *mount_stack(struct mount *m);

/* Replaces a path with references to another place. */
void path_set(struct path *path, struct mount *m, struct dentry *d);

/*
 * Steps to the directory above, or from a mount's root to what it covers: past a whole stack of
 * mounts, but not past `stop`, which may be NULL. False at the top.
 */
bool path_climb(struct path *borrowed, const struct path *stop);

/* A mount in no tree. An internal one has no root. */
MUST_USE int mount_alloc(struct superblock *sb, struct dentry *root, const char *source,
			 unsigned flags, struct mount **ret);

MUST_USE int mount_internal(struct superblock *sb, struct mount **ret); /* of its pseudo files */
bool dentry_is_mountpoint_in(const struct dentry *d, const struct mount_ns *ns);

/* Unmounts what other namespaces have on a name that is gone. */
void mounts_detach_from(struct dentry *d);

/* A file that has no ops yet, and the release of what it holds. */
MUST_USE int file_alloc(const struct path *path, unsigned flags, const struct cred *cred,
			struct file **ret);
extern const struct mappable_ops file_mappable_ops;
struct inode *anonymous_inode(void); /* borrowed */

/* Each opens such a file with no event; the second does not count it as a reader or a writer. */
MUST_USE int file_open_quietly(struct file *f);
MUST_USE int file_open_uncounted(struct file *f);

/* Whether it may be set-id, or have capabilities. */
bool inode_has_privileges(const struct inode *inode);

/* Takes those away. Yields; inode_attr_lock() is held until the contents have changed. */
MUST_USE int path_remove_privileges(const struct path *path, const struct cred *cred);

/* ftruncate, truncate and O_TRUNC, after their own checks. `f` may be NULL. Yields. */
MUST_USE int path_resize(const struct path *path, const struct cred *cred, int64_t size,
			 struct file *f);

/* -EFBIG, with SIGXFSZ, if RLIMIT_FSIZE keeps the file from growing to `size`. */
MUST_USE int inode_check_growth(const struct inode *inode, int64_t size);

/* What a new entry of `dir` gets as mode and owner. */
struct inode_spec inode_spec_in(const struct inode *dir, const struct pathname *name, mode_t mode);

/* The checks and the work of making an entry, under the directory's mutex. Yields. */
MUST_USE int entry_create(const struct path *dir, struct dentry *negative, const struct cred *cred,
			  const struct inode_spec *spec, struct dentry **ret);

void file_touch_accessed(struct file *f);

/* Writes text with each of the `special` characters as an octal escape. */
void write_mangled(struct writer *out, const char *text, const char *special);

/*
 * The cache of names, misses included, and changes to directories below the permission checks.
 *
 * A dentry holds its parent and its inode. It goes from negative to positive at most once and never
 * back, so a reference to a positive dentry pins one inode. Unused dentries stay cached up to a
 * bound, old ones out first; a file system must not rely on one staying.
 */
#pragma once

#include "sentry/vfs/inode.h"

struct dentry {
	int64_t users;
	struct dentry *parent; /* NULL for a root or a pseudo file */
	struct inode *inode;   /* NULL: negative */
	struct superblock *sb;
	const char *name;
	size_t name_len;
	uint64_t stamp; /* the file system's, for `revalidate` */
	bool cached;    /* found under its parent; false once deleted or stale */

	/* The rest is the VFS's own. */
	bool pseudo;
	bool kept;                   /* unused, but cached for the `name_holders` of its inode */
	uint16_t place;              /* in its superblock's policy, or 0 if that is not known yet */
	unsigned asking;             /* lookups under way, which may still be reading an old name */
	struct dentry_name *renamed; /* the latest name, and those older ones */
	LIST_HEAD(, mount) mounts;   /* on it, in any namespace */
	RB_HEAD(dentry_tree, dentry) children;
	RB_ENTRY(dentry) sibling;
	TAILQ_ENTRY(dentry) unused;
	char first_name[];
};

struct dentry *dentry_get(struct dentry *d);
void dentry_put(struct dentry *d);
DEFINE_DROP(dentry, dentry_put)

/*
 * Caches an answer that came early; `inode` is borrowed, or NULL for a miss. Returns a reference to
 * prime further below, or NULL if memory is short or the cache says otherwise.
 */
MUST_USE struct dentry *dentry_prime(struct dentry *parent, const char *name, struct inode *inode,
				     uint64_t stamp);

/* The cached child, borrowed and not revalidated; or NULL. */
struct dentry *dentry_find(struct dentry *parent, const char *name);

/* Takes it out of the cache, with whatever is unused below it. */
void dentry_invalidate(struct dentry *d);

/* Drops up to `count` unused dentries, and so their inodes. Returns how many went. */
size_t dentries_reclaim(size_t count);

/* For one that is no longer active. Those below an invalidated folder cannot be found from its
 * root. */
void dentries_reclaim_all_of(const struct superblock *sb);

/* While it is held, the inode's name is not reclaimed. */
void inode_hold_name(struct inode *inode);
void inode_release_name(struct inode *inode);

/* Whether `d` is `ancestor` or lies below it. */
bool dentry_within(const struct dentry *d, const struct dentry *ancestor);

static inline bool dentry_is_deleted(const struct dentry *d)
{
	return d->parent && !d->cached;
}

/* The rest yield. They check no permission, cross no mount and notify nobody. */

/* One name, which is not "." or ".."; the result may be negative. */
MUST_USE int dentry_lookup(struct dentry *dir, const char *name, const char *rest,
			   struct dentry **ret);

/* Hold the parents' mutexes, or be the file system's only user. `ret` may be NULL. */
MUST_USE int dentry_create(struct dentry *negative, const struct inode_spec *spec,
			   struct dentry **ret);
MUST_USE int dentry_link(struct dentry *negative, struct dentry *existing);
MUST_USE int dentry_remove(struct dentry *d);
MUST_USE int dentry_rename(struct dentry *from, struct dentry *to, unsigned flags);

MUST_USE int dentry_tmpfile(struct dentry *dir, const struct inode_spec *spec, struct dentry **ret);
MUST_USE int dentry_statfs(struct dentry *d, struct fs_stats *ret);
MUST_USE int dentry_refresh(struct dentry *d);
MUST_USE int dentry_setattr(struct dentry *d, const struct attr_change *change);

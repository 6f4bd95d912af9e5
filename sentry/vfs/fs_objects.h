/* What a file system needs to put itself, its names and its inodes in a snapshot (objects.h). */
#pragma once

#include "sentry/vfs/objects.h"
#include "sentry/vfs/xattr.h"

/* How every superblock's record starts. */
struct superblock_head {
	const char *given_at;     /* empty if the guest made it */
	struct superblock *given; /* the restorer's at that place, borrowed; or NULL */
	struct user_ns *user_ns;
	uint64_t last_ino;
	unsigned minor, flags;
	bool read_only;
};

void superblock_save_head(struct saver *s, const struct superblock *sb);
MUST_USE int superblock_load_head(struct loader *l, struct superblock_head *ret);

/* The error for a restorer that has no file system of this kind at the place. */
int superblock_missing(const struct superblock_head *head, const char *kind);

/* A reference to the given one, which must be of this type, or else to a new one. */
MUST_USE int superblock_find_or_make(struct loader *l, const struct superblock_head *head,
				     const struct fs_type *type, struct superblock **ret);
void superblock_restore(struct loader *l, const struct superblock_head *head,
			struct superblock *sb);

struct saved_attrs {
	struct attr attr;
	unsigned flags;
	bool linkable, has_capabilities;
};

void save_attrs(struct saver *s, const struct inode *inode);
MUST_USE int load_attrs(struct loader *l, struct saved_attrs *ret);
struct inode_spec attrs_spec(const struct saved_attrs *saved);

/* Leaves the type, the devices, the size and the count of links alone. */
void attrs_restore(struct inode *inode, const struct saved_attrs *saved);

void xattrs_save(struct saver *s, const struct xattrs *set);
MUST_USE int xattrs_load(struct loader *l, struct xattrs *set);

/* One component of a path. */
const char *load_name(struct loader *l);

extern const struct object_type named_dentry_object;

/* How the record of a name starts, for an `entry_object`. The results are borrowed. */
void entry_save_head(struct saver *s, struct dentry *d);
MUST_USE int entry_load_head(struct loader *l, struct dentry **parent, const char **name);

/* A reference to a name for the inode, which is cached unless `deleted`. */
MUST_USE int entry_restore(struct loader *l, struct dentry *parent, const char *name,
			   struct inode *inode, bool deleted, void **ret);

/* Borrowed: a name that leads to it now; or NULL. Yields. */
struct dentry *inode_present_name(struct inode *inode);

/* Whether a given mount shows it, which matters unless the restorer administers. */
bool dentry_is_given(const struct loader *l, const struct dentry *d);

/*
 * A tree in memory is one record, which goes through its directories from the root. Each inode has
 * a number, by which further links and other records (numbered_inode_object) refer to it.
 */
extern const struct object_type numbered_inode_object;

/* Returns 1 the first time, when the inode's own fields follow and a directory gets in line. */
MUST_USE int save_numbered(struct saver *s, struct inode *inode);
struct inode *saver_next_directory(struct saver *s); /* borrowed, or NULL */

/* `*known` is borrowed. If it is NULL, load the inode and pass it to loader_number(). */
MUST_USE int load_numbered(struct loader *l, const struct superblock *sb, uint64_t *number,
			   struct inode **known);
MUST_USE int loader_number(struct loader *l, uint64_t number, struct inode *inode);
struct inode *loader_next_directory(struct loader *l);

/*
 * Inside tmpfs. A name holds a reference to its node, and the file system holds one to each
 * directory, so that no destructor leads to another.
 */
#pragma once

#include "sentry/fs/objects.h"
#include "sentry/fs/saved_bytes.h"
#include "sentry/fs/tmpfs.h"
#include "sentry/vfs/xattr.h"

#ifndef F_SEAL_EXEC
#define F_SEAL_EXEC 0x20
#endif

#define ANY_EXEC (S_IXUSR | S_IXGRP | S_IXOTH)

/* A limit of 0 is none. */
struct tmpfs_options {
	uint64_t max_pages, max_inodes;
	mode_t mode; /* these three are the root's */
	uid_t uid;
	gid_t gid;
};

struct tmpfs {
	struct superblock sb;
	struct tmpfs_options options;
	struct store *store;
	bool remounted; /* so the options are no longer the config's */
	uint64_t pages;
	uint64_t inodes; /* as in Linux, each further hard link counts as one too */
	LIST_HEAD(, node) directories;
	LIST_HEAD(, node) mapped; /* files whose holes the guest can fill without our knowledge */
};

enum {
	ENTRY_SIZE = 20, /* what a name adds to a directory's size in Linux */
	AFTER_DOTS = 2,  /* the position of the newest; any other is the last cookie given out */
};

struct entry {
	RB_ENTRY(entry) by_name, by_cookie;
	struct inode *inode;
	int64_t cookie;
	const char *name;
	char text[];
};

struct directory {
	RB_HEAD(name_tree, entry) by_name;
	RB_HEAD(cookie_tree, entry) by_cookie;
	int64_t entries_made;
};

/* A regular file's bytes: in the heap until `stored` is set, which is for good. */
struct contents {
	uint8_t *bytes; /* what lies beyond `capacity` or the file's size is zero */
	size_t capacity;
	uint64_t present; /* a bit for each page of `bytes` that is not a hole */
	struct store_file *stored;
	struct saved_bytes *saved; /* in place of both, from a restore until the first change */
	struct saved_bytes *lent;  /* those again, once private mappings have used them */
	int64_t paid;              /* for hostio_prepay() */
	struct mutex lock;         /* orders writes, changes of size or seals, and the move */
	unsigned seals;
	bool is_filling; /* the last piece of a long write took new pages */
	int64_t mappings, writable_mappings;
};

struct node {
	struct inode inode;
	struct xattrs xattrs;
	LIST_ENTRY(node) link; /* in `directories` or in `mapped` */
	union {
		struct directory dir;
		struct contents contents;
		char *target;
	};
};

static inline struct node *node_of(struct inode *inode)
{
	return CONTAINER_OF(inode, struct node, inode);
}

static inline struct tmpfs *tmpfs_of(struct superblock *sb)
{
	return CONTAINER_OF(sb, struct tmpfs, sb);
}

MUST_USE int tmpfs_charge_inode(struct tmpfs *fs);

/* One reference, and one link that no directory has yet. */
MUST_USE int tmpfs_node_create(struct superblock *sb, const struct inode_spec *spec,
			       struct inode **ret);

extern const struct file_ops tmpfs_directory_ops, tmpfs_file_ops;

/* The inode ops of a directory. */
int tmpfs_lookup(struct dentry *d, const char *rest, struct inode **ret);
int tmpfs_create(struct dentry *d, const struct inode_spec *spec, struct inode **ret);
int tmpfs_link(struct dentry *d, struct dentry *existing);
int tmpfs_remove(struct dentry *d);
int tmpfs_rename(struct dentry *from, struct dentry *to, unsigned flags);

/* For snapshots. Entries are visited oldest first, from NULL; a `place` is free, and counts from 1.
 */
struct entry *tmpfs_entry_find(struct node *dir, const char *name);
struct entry *tmpfs_entry_after(struct node *dir, struct entry *e);
MUST_USE struct entry *tmpfs_entry_add(struct node *dir, const char *name, struct inode *inode,
				       int64_t place);
void tmpfs_entry_place(struct node *dir, struct entry *e, int64_t place);
void tmpfs_entry_destroy(struct node *dir, struct entry *e);
MUST_USE int tmpfs_save_node(struct saver *s, struct inode *inode);
MUST_USE int tmpfs_load_node(struct loader *l, struct superblock *sb, struct saved_attrs *saved,
			     struct inode **ret);
MUST_USE int contents_restore(struct node *n, struct saved_bytes *bytes); /* does not yield */

/* Borrowed: the one that memfds are in. */
MUST_USE int tmpfs_internal(struct superblock **ret);

/* Gives a new directory to the file system; and empties one and takes it back. */
void tmpfs_directory_adopt(struct node *dir);
void tmpfs_directory_dissolve(struct node *dir);

/* These yield. Hold the contents' lock for all but the first two. Seals are the caller's to check.
 */
MUST_USE ssize_t contents_read(struct node *n, struct io *dst);
MUST_USE int64_t contents_find(struct node *n, int64_t offset, int whence); /* data or a hole */
MUST_USE ssize_t contents_write(struct node *n, struct io *src);
MUST_USE int contents_resize(struct node *n, int64_t size);

/* Keeps the size. More than `memory_size` is ENOSPC, since it could only end in a kill. */
MUST_USE int contents_allocate(struct node *n, int64_t offset, int64_t len, uint64_t memory_size);

MUST_USE int contents_punch(struct node *n, int64_t offset, int64_t len);
MUST_USE int contents_move_to_store(struct node *n);

/* Neither yields. The first brings the file's blocks, and the file system's pages, up to date. */
void contents_recount(struct node *n);
void contents_release(struct node *n);

/* 0 or -EPERM: whether the seals let the file have this size. */
MUST_USE int tmpfs_check_size(const struct node *n, int64_t size);

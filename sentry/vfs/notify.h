/*
 * Events about inodes, for inotify and dnotify. Masks are IN_ bits. The VFS reports what the guest
 * does, and a file system may add what the host does. Nothing here yields but inotify_watch().
 */
#pragma once

#include <sys/inotify.h>

#include "sentry/vfs/file.h"

struct fdtable;

/* A rename within one directory, which only dnotify asks for. */
#define NOTIFY_RENAMED 0x10000000

struct fs_event {
	uint32_t mask, cookie;
	const char *name; /* of a child, or NULL */
	bool unlinked;    /* about an open file whose name is gone */
};

struct mark_ops {
	/* May detach its own mark, and no other. */
	void (*event)(struct mark *mark, const struct fs_event *event);
	/* The inode is gone: detach the mark. */
	void (*orphaned)(struct mark *mark);
};

/* Someone's interest in an inode, which it pins. */
struct mark {
	const struct mark_ops *ops;
	struct inode *inode;
	uint32_t mask;
	LIST_ENTRY(mark) on_inode, on_superblock;
};

void mark_attach(struct mark *mark, const struct mark_ops *ops, struct inode *inode);
void mark_detach(struct mark *mark);

void notify_inode(struct inode *inode, uint32_t mask);
void notify_dentry(struct dentry *d, uint32_t mask); /* its directory too */
void notify_file(struct file *f, uint32_t mask);
void notify_entry(struct inode *dir, const char *name, uint32_t mask, bool is_dir, uint32_t cookie);
uint32_t notify_next_cookie(void);

/* A dentry has let go of the inode, which is deleted if it has no name left. */
void notify_released(struct inode *inode);
void notify_unmounted(struct superblock *sb);

MUST_USE int inotify_create(unsigned flags, struct file **ret);
bool file_is_inotify(const struct file *f);
size_t inotify_bytes_queued(const struct file *f);
MUST_USE int inotify_watch(struct file *f, struct inode *inode, uint32_t mask);
MUST_USE int inotify_unwatch(struct file *f, int wd);

/* F_NOTIFY, with DN_ bits. */
MUST_USE int dnotify_set(struct file *f, const struct fdtable *table, int fd, uint32_t events);
void dnotify_flush(struct file *f, const struct fdtable *table);

/*
 * The parts of the gofer's file system.
 *
 * Each inode holds a handle and a host descriptor, so the host cannot reuse its number. A dentry's
 * or a listing's *stamp* is a time just before the host was asked; names.c decides from the
 * directory's change time whether the answer still holds.
 */
#pragma once

#include <sys/inotify.h>

#include "sentry/fs/gofer/call.h"
#include "sentry/fs/gofer/listing.h"
#include "sentry/fs/gofer/spelling.h"
#include "sentry/fs/hostio.h"
#include "sentry/fs/objects.h"

enum {
	MAX_HOST_DEVICES = 256
};

struct gofer_inode {
	struct inode inode;
	RB_ENTRY(gofer_inode) link;
	bool in_tree;
	dev_t host_dev;
	ino_t host_ino;
	uint32_t handle;
	uint32_t flags;          /* GOFER_NODE_ bits */
	int fd;                  /* its number never changes, as mappings borrow it */
	struct relayed *relayed; /* while the guest watches it */

	/* A regular file. The host will not execute one that is open for writing, so we keep none.
	 */
	int write_fd;
	int64_t write_users;
	int remote_fd; /* reads a file that is not local; kept only while the file has `opens` */
	int64_t opens;
	bool copied_up;
	bool in_memory;         /* and written by a pod's member */
	int64_t paid;           /* for hostio_prepay() */
	struct mutex appending; /* from the payment for an append until it is made */

	/* A symbolic link. */
	char *target;
	size_t target_len;

	/* A device that the guest made. The host has a socket's name in its place. */
	mode_t device_type;
	LIST_ENTRY(gofer_inode) in_devices;

	/* A directory. */
	uint64_t seen_at; /* when its present change time was first seen */
	struct listing *listing;
	size_t listed_count; /* in its last listing, kept or not */
	size_t vain_asks;    /* since it changed: requests that a listing would have spared */
	size_t misses_asked; /* of the gofer, whether it changed in between or not */
	struct sweep {
		size_t next, width;
	} sweeps[2]; /* through its files, and through its directories */
	struct quiet_dir {
		int number; /* of the host's watch, or 0 */
		int credit; /* earned by passes and spent by events */
		size_t slot;
		uint64_t since;          /* a stamp: no event that was read is younger */
		bool attrs_hold;         /* they were fetched after that */
		uint64_t followed_since; /* a stamp: each younger event had an ASCII name */
	} quiet;
};

struct gofer_fs {
	struct superblock sb;
	struct gofer *gofer;
	bool shared; /* see common.c */
	RB_HEAD(inode_tree, gofer_inode) inodes;
	LIST_HEAD(, gofer_inode) devices; /* a reference to each, while it has a name */
	LIST_HEAD(, own_change) own_changes;
	dev_t host_devs[MAX_HOST_DEVICES];
	size_t host_dev_count;
};

static inline struct gofer_inode *gofer_inode(const struct inode *inode)
{
	return CONTAINER_OF(inode, struct gofer_inode, inode);
}

static inline struct gofer_fs *gofer_fs(const struct superblock *sb)
{
	return CONTAINER_OF(sb, struct gofer_fs, sb);
}

static inline struct gofer *gofer_of(const struct inode *inode)
{
	return gofer_fs(inode->sb)->gofer;
}

/* The gofer would refuse it too, but log that as an alarm. */
static inline MUST_USE int gofer_check_readable(struct inode *inode)
{
	return gofer_inode(inode)->flags & GOFER_NODE_NO_READ ? -EACCES : 0;
}

/* inode.c */
extern const struct inode_ops gofer_inode_ops;

/* call_begin(), on an inode's handle. */
MUST_USE int inode_call(struct call *c, const struct inode *inode, enum gofer_op op);

/*
 * The reply's next node, or the error that stands in its place. `known` is what the name led to
 * before, or NULL. Yields, unless the host's file system is local.
 */
MUST_USE int take_inode(struct call *c, struct gofer_fs *fs, struct inode *known, uint64_t stamp,
			struct inode **ret);

/* Brings the attributes up to date. Yields, unless the host's file system is local. */
MUST_USE int gofer_refresh(struct inode *inode);

/* The number that the guest sees, for a file on the same host device as `near`. */
uint64_t gofer_ino(const struct gofer_inode *near, uint64_t host_ino);

/* Borrowed, or NULL. */
struct gofer_inode *gofer_inode_find(struct gofer_fs *fs, dev_t host_dev, ino_t host_ino);

void gofer_device_make(struct inode *inode, mode_t type, dev_t rdev);
void gofer_device_forget(struct gofer_inode *gi);

/* common.c: a reference, or NULL if memory is short. */
struct inode *gofer_common_inode(const struct stat *host);

/* Orders the appends of all members. It is never held across a request to a gofer. */
struct mutex *gofer_end_lock(struct inode *common);

/* goferfs_snapshot.c */

const struct object_type *gofer_inode_object(struct inode *inode);
int gofer_set_listing(struct file *f, const struct dir_name *names, size_t count);

/* names.c */
uint64_t stamp_now(void);

/* The last moment at which a change could get the change time that `inode` has now. */
uint64_t settles_at(const struct inode *inode);

/* Whether names that were read at `stamp` are still those of `dir`, which was just refreshed. */
bool names_hold(const struct inode *dir, uint64_t stamp);

bool gofer_revalidate(struct dentry *d);
int gofer_lookup(struct dentry *d, const char *rest, struct inode **ret);

/* changes.c */
int gofer_create(struct dentry *d, const struct inode_spec *spec, struct inode **ret);
int gofer_tmpfile(struct dentry *dir, const struct inode_spec *spec, struct inode **ret);
int gofer_link(struct dentry *d, struct dentry *existing);
int gofer_remove(struct dentry *d);
int gofer_rename(struct dentry *from, struct dentry *to, unsigned flags);

/* attributes.c */
int gofer_setattr(struct dentry *d, const struct attr_change *change);
ssize_t gofer_getxattr(struct dentry *d, const char *name, void *value, size_t size);
ssize_t gofer_listxattr(struct dentry *d, char *names, size_t size);
int gofer_setxattr(struct dentry *d, const char *name, const void *value, size_t size, int flags);
int gofer_removexattr(struct dentry *d, const char *name);

struct set_id {
	mode_t mode;
	struct gofer_owner owner;
	struct inode *kept_for; /* borrowed, or NULL; other writers wait until this is dropped */
};

/*
 * The host takes set-id bits away when the Sentry changes a file's bytes. Given the mode from
 * before, the second puts them back if the caller has the right to keep them.
 */
struct set_id gofer_set_id_before_write(struct inode *inode);
void gofer_keep_set_id(struct inode *inode, struct set_id before);
void set_id_drop(struct set_id *before);

/* directory.c */
extern const struct file_ops gofer_directory_ops;

/* Whether `asks` requests have just come to cost as much as a listing and `extra` requests do. */
bool listing_is_due(const struct gofer_inode *dir, size_t asks, size_t extra);

/* Takes a listing that no reader has asked for. Yields. */
MUST_USE int listing_survey(struct gofer_inode *dir);

/* Sends a request that has no arguments and no results. */
MUST_USE int gofer_simple_call(struct inode *inode, enum gofer_op op);

/* regular.c */
MUST_USE int gofer_open_regular(struct file *f);
void gofer_close_writer(const struct gofer_inode *gi, int fd); /* does not yield */
MUST_USE int gofer_sync_regular(struct inode *inode);
MUST_USE int gofer_truncate(struct inode *inode, int64_t size);

/* quiet.c. The first three need no request; false is "not known". */
bool quiet_names_hold(struct gofer_inode *dir, uint64_t stamp);
bool quiet_attrs_hold(struct gofer_inode *dir);
bool quiet_still_missing(struct gofer_inode *dir, const char *name);
void quiet_count_miss(struct gofer_inode *dir); /* yields */
void quiet_count_pass(struct gofer_inode *dir); /* yields */
void quiet_forget(struct gofer_inode *dir);

/* relay.c */
int relay_watch(struct inode *inode, uid_t watcher);
void relay_unwatch(struct inode *inode);

/* The guest is changing a file or a name, so these events of the host's about it are no news. */
struct own_change {
	LIST_ENTRY(own_change) link;
	struct dentry *dentry; /* borrowed */
	uint32_t mask;
};

/* Neither yields. */
void own_change_begin(struct own_change *change, struct dentry *d, uint32_t mask);
void own_change_drop(struct own_change *change);

/* Lasts until the end of the scope. */
#define OWN_CHANGE(d, mask) OWN_CHANGE_(d, mask, UNIQUE(change_))
#define OWN_CHANGE_(d, mask, variable)                                                             \
	SCOPED(own_change) struct own_change variable;                                             \
	own_change_begin(&variable, d, mask)

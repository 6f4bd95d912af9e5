/*
 * What the guest can do to mounts. The caller has checked mount_permitted(); `ns` is its namespace,
 * outside which nothing can be changed. Only what settles loans (mm/loans.h) yields.
 */
#pragma once

#include "sentry/vfs/context.h"
#include "sentry/vfs/file.h"

MUST_USE int mount_permitted(const struct mount_ns *ns, const struct cred *cred);

/* Between MOUNT_ATTR_ bits and ours. -EINVAL for one that is unknown. */
MUST_USE int mount_flags_of_attr(uint64_t attr);
uint64_t mount_attr_of_flags(unsigned flags);
unsigned superblock_ms_flags(const struct superblock *sb);

MUST_USE int mount_add(const struct mount_ns *ns, struct mount *m, const struct path *where);

/* What a bind mount of `from` would be, and whether the guest may make one. */
MUST_USE int mount_may_clone(const struct mount_ns *ns, const struct path *from);
MUST_USE int mount_clone(const struct path *from, bool recursive, struct mount **ret);

/* A mount of the namespace, or a tree that mount_open_detached() holds. */
MUST_USE int mount_move(const struct mount_ns *ns, const struct path *from, const struct path *to,
			bool beneath);

/* MOVE_MOUNT_SET_GROUP: gives a private mount the propagation of another. */
MUST_USE int mount_set_group(const struct cred *cred, const struct path *from,
			     const struct path *to);

struct mount_change {
	unsigned clear, set;  /* MOUNT_ bits */
	unsigned propagation; /* MS_SHARED or one of its kin, or 0 */
	bool recursive;
};

/* These two and mount_remove() settle loans, before their last checks. */
MUST_USE int mount_may_change(const struct mount_ns *ns, const struct path *path,
			      const struct mount_change *change);
MUST_USE int mount_change(const struct mount_ns *ns, const struct path *path,
			  const struct mount_change *change);

/* `flags` are those of umount2(). `path` must be the caller's only reference to the mount. */
MUST_USE int mount_remove(const struct mount_ns *ns, const struct path *path,
			  const struct fs_context *fs, const struct cred *cred, int flags);

MUST_USE int mount_pivot(struct mount_ns *ns, const struct path *root, const struct path *new_root,
			 const struct path *put_old);

/* An O_PATH file on a tree that goes when the file does, unless it was attached first. */
MUST_USE int mount_open_detached(struct mount *tree, const struct cred *cred, struct file **ret);

/* The id of the peer group that a mount is in, and of the one that it is a slave of; or 0. */
int mount_peer_id(const struct mount *m);
int mount_master_id(const struct mount *m);

/* The nearest group that propagates to a slave and has a member under `root`; or 0. */
int mount_dominant_id(const struct mount *m, const struct path *root);

/* The part of its file system that it shows, and its place as seen from `root` (or -ENOENT). */
MUST_USE ssize_t mount_root_text(struct mount *m, char *buffer, size_t size);
MUST_USE ssize_t mount_point_text(struct mount *m, const struct path *root, char *buffer,
				  size_t size);

/*
 * What the guest can do to mounts. The caller has checked mount_permitted(); `ns` is its namespace,
 * outside which nothing can be changed. Only the functions about file systems yield.
 */
#pragma once

#include "sentry/vfs/context.h"
#include "sentry/vfs/file.h"

MUST_USE int mount_permitted(const struct mount_ns *ns, const struct cred *cred);

/* An active superblock, if the guest may make one of this type. `flags` are MS_ bits. */
MUST_USE int superblock_create(const struct fs_type *type, const struct fs_request *request,
			       unsigned flags, struct superblock **ret);
MUST_USE int superblock_reconfigure(struct superblock *sb, const struct cred *cred, unsigned flags,
				    const char *options);

MUST_USE int mount_add(const struct mount_ns *ns, struct mount *m, const struct path *where);

/* What a bind mount of `from` would be. */
MUST_USE int mount_clone(const struct path *from, bool recursive, struct mount **ret);

/* A mount of the namespace, or a tree that mount_open_detached() holds. */
MUST_USE int mount_move(const struct mount_ns *ns, const struct path *from, const struct path *to,
			bool beneath);

/* MOVE_MOUNT_SET_GROUP: gives a private mount the propagation of another. */
MUST_USE int mount_set_group(const struct path *from, const struct path *to);

struct mount_change {
	unsigned clear, set;  /* MOUNT_ bits */
	unsigned propagation; /* MS_SHARED or one of its kin, or 0 */
	bool recursive;
};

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

/* The part of its file system that it shows, and its place as seen from `root` (or -ENOENT). */
MUST_USE ssize_t mount_root_text(struct mount *m, char *buffer, size_t size);
MUST_USE ssize_t mount_point_text(struct mount *m, const struct path *root, char *buffer,
				  size_t size);

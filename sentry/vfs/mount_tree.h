/*
 * The shape of the mount tree, and propagation: what mount.c, propagation.c and mount_ops.c share.
 *
 * The members of a peer group see each other's mounts and unmounts, and its slaves see theirs.
 * Nothing here yields.
 */
#pragma once

#include "sentry/vfs/mount_ops.h"

/* In one namespace. Some operations are quadratic, and hold the kernel lock. */
enum {
	MAX_MOUNTS = 10000
};

struct peer_group {
	int id;
	LIST_HEAD(, mount) members, slaves;
	uint64_t visited;
};

/* The next mount of the tree under `top`, parents first; the second skips what is below `m`. */
struct mount *mount_next(const struct mount *m, const struct mount *top);
struct mount *mount_skip(const struct mount *m, const struct mount *top);

/* The same order backwards, so children first. */
struct mount *mount_last(struct mount *top);
struct mount *mount_previous(struct mount *m);

#define MOUNT_FOREACH(m, top) for (struct mount *m = (top); m; m = mount_next(m, (top)))

size_t mount_tree_size(struct mount *top);

/* Puts a tree on a mount point, under any mount that is there. The parent takes a reference. */
void mount_hook(struct mount *m, struct mount *parent, struct dentry *mountpoint);

/* Takes it off again. The parent's reference becomes the caller's. */
void mount_unhook(struct mount *m);

/* Makes a whole tree belong to `ns`, which may be NULL. */
void mount_tree_join(struct mount *top, struct mount_ns *ns);

/* Takes a tree out of its namespace and apart. Consumes the reference that held it there. */
void mount_tree_dissolve(struct mount *top);

void mount_ns_changed(struct mount_ns *ns);
void mount_skip_ids(uint64_t id); /* no later mount gets one up to this */

enum copy_flags {
	COPY_RECURSIVE = 1 << 0,
	COPY_UNBINDABLE = 1 << 1, /* too */
	COPY_AS_SLAVE = 1 << 2,   /* of the original, if that is shared */
	COPY_LOCKED = 1 << 3,     /* for a less privileged namespace */
};

/* The copy shows `root`, which is within the original's, and is the original's peer. */
MUST_USE int mount_tree_copy(struct mount *top, struct dentry *root, unsigned flags,
			     struct mount **ret);

void propagation_inherit(struct mount *copy, const struct mount *original, bool as_slave);
MUST_USE int mount_make_shared(struct mount *m);
MUST_USE int mount_make_shared_as(struct mount *m, int id); /* one that is in no group */
void mount_make_slave(struct mount *m);
void mount_make_private(struct mount *m);

/* Mounts copies of `tree` wherever `parent` propagates to, before the tree itself is hooked. */
MUST_USE int propagate_mount(struct mount *tree, struct mount *parent, struct dentry *mountpoint);

/* About the mounts that stand for `m` wherever its parent propagates to. */
bool propagated_mount_is_busy(struct mount *m);
void propagate_unmount(struct mount *m);

/* Of the file that holds an anonymous namespace. */
extern const struct file_ops detached_mount_ops;
extern const struct object_type detached_mount_object;

/* Holding what is loaded to the mounts that the restorer gives (objects.h). Nothing here yields. */
#pragma once

#include "sentry/vfs/fs_objects.h"

/* Whether the restorer limits how a file system may be mounted. */
bool given_confines(const struct loader *l, const struct superblock *sb);

/* Whether `d` is in the mount, and nothing is mounted above it there; nor on it, if `itself`. */
bool given_shows(const struct mount *given, const struct dentry *d, bool itself);

/* Borrowed: the given mount that a mount of `root` could be a copy of, best with these flags. */
struct mount *given_model(const struct loader *l, const struct dentry *root, unsigned flags);

/* Whether a copy has a locked mount wherever its model has one. */
bool given_covers_kept(const struct mount *model, const struct mount *copy);

#define MOUNT_LIMITS (MOUNT_RDONLY | MOUNT_NOSUID | MOUNT_NODEV | MOUNT_NOEXEC | MOUNT_NOSYMFOLLOW)

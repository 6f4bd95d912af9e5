/*
 * A container's rules on files (lib/access_map.h), as the Sentry enforces them.
 *
 * The rules hang on superblocks, and a dentry remembers its place in them. So they hold through any
 * link, bind mount, root directory or namespace, and for any caller. A file system that has no
 * place, such as that of a memfd or one that the guest has mounted, may be read and written as its
 * mount point may; under a list of programs nothing on it can be run.
 *
 * A check is 0 or -EACCES. One that refuses reports its rule, and then yields.
 */
#pragma once

#include "lib/access_map.h"
#include "sentry/vfs/mount.h"

struct file_policy;

/* Copies the map, which need not be aligned. */
MUST_USE int file_policy_create(const void *map, struct file_policy **ret);
void file_policy_put(struct file_policy *policy); /* may be NULL */

/* Gives the place of `destination` to a file system that has none. */
void file_policy_place(struct file_policy *policy, struct superblock *sb, const char *destination);

/* That of the calling task's container, borrowed; or NULL. The kernel defines it. */
struct file_policy *caller_file_policy(void);

/* `may` holds MAY_ bits. The first is only a question: it reports nothing and does not yield. */
bool policy_permits(const struct path *path, unsigned may);
MUST_USE int policy_check(const struct path *path, unsigned may);

/* For looking a name up in a directory. */
MUST_USE int policy_check_search(const struct path *dir, const char *name);

/* Whether any name whatever may be made in the directory. */
bool policy_permits_any_name(const struct path *dir);

/* `entry` is negative for the first. */
MUST_USE int policy_check_make(struct mount *m, struct dentry *entry, mode_t mode, dev_t rdev);
MUST_USE int policy_check_remove(struct mount *m, struct dentry *entry);

/* Also -EXDEV, if other rules would then apply to the file. Both dentries are in the mount. */
MUST_USE int policy_check_link(struct mount *m, struct dentry *existing, struct dentry *entry);
MUST_USE int policy_check_rename(struct mount *m, struct dentry *from, struct dentry *to);

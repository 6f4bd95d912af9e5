/* /proc and /sys in a snapshot (vfs/objects.h). */
#pragma once

#include "sentry/procfs/tree.h"
#include "sentry/vfs/fs_objects.h"

extern const struct object_type tree_object, tree_name_object, tree_file_object;

struct tree {
	struct superblock sb;
	struct pid_ns *pid_ns; /* a reference; NULL for the container's own */
};

extern const struct file_ops tree_directory_ops;

/* The inode of a row of `dir`. `pid` counts only if the row names a task. */
MUST_USE int tree_child_create(struct inode *dir, const struct node *node, struct pid *pid,
			       int number, struct inode **ret);

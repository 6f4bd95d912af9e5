/*
 * /proc, /sys and /sys/fs/cgroup: file systems whose contents are computed from the Sentry's own
 * state when they are read. They tell nothing of the host but its processor's model and its size.
 *
 * Each is a tree of constant tables (procfs/tree.h), and a node exists only while it is in use, so
 * mounting one costs a few allocations.
 */
#pragma once

#include "lib/base.h"

struct fs_type;

extern const struct fs_type procfs_type;   /* "proc" */
extern const struct fs_type sysfs_type;    /* "sysfs" */
extern const struct fs_type cgroupfs_type; /* "cgroup2"; always read-only */

struct container;

/*
 * Sets a sysctl in the container's namespaces, by its dotted name. -ENOENT if there is none,
 * -EACCES if its value is fixed and is another, -EINVAL for a bad value.
 */
MUST_USE int sysctl_set(struct container *c, const char *name, const char *value);

struct file;

/* Borrowed; NULL unless the file is a directory /proc/PID. */
struct pid *procfs_directory_pid(const struct file *f);

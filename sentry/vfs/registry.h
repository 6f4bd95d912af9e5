/* The file system types and drivers that the Sentry was built with. Boot registers them, once. */
#pragma once

#include "sentry/vfs/inode.h"

void fs_type_register(const struct fs_type *type);
const struct fs_type *fs_type_find(const char *name); /* or NULL */
const struct fs_type *fs_type_at(size_t index);       /* NULL past the last */

/* An `open` is as the inode op, but may sleep. It finds its number in f->inode->attr.rdev. */
struct char_driver {
	const char *name;
	unsigned major, first_minor, minors;
	int (*open)(struct file *f);
	bool stateless; /* its files hold nothing, so a restore only opens them again */
};

void char_driver_register(const struct char_driver *driver);
const struct char_driver *char_driver_find(dev_t rdev); /* or NULL */
bool char_driver_is_stateless(dev_t rdev);
const struct char_driver *char_driver_at(size_t index); /* NULL past the last */

/* Opens the FIFOs of every file system, keeping the pipe in inode->attached. It may sleep. */
void fifo_driver_register(int (*open)(struct file *f));

/* Opens a device node, FIFO or socket through its driver. */
MUST_USE int special_open(struct file *f);

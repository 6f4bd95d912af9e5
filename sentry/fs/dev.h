/* The Sentry's own devices, and the nodes for them that a container finds in /dev. */
#pragma once

#include "sentry/vfs/file.h"

/* Once, at boot. Registers tmpfs, devpts, FIFOs and every character device of ours. */
void devices_register(void);

/* For mount_create(), with Linux's options: uid=, gid=, mode=, ptmxmode=, max= and newinstance. */
extern const struct fs_type devpts_type;

/*
 * Makes null, zero, full, random, urandom and tty, the links ptmx, fd, stdin, stdout and stderr,
 * and the directories pts, shm and mqueue, leaving any that exists. Nobody else is using `dir` yet.
 */
MUST_USE int dev_populate(struct dentry *dir);

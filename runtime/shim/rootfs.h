/* Mounting a snapshot on BUNDLE/rootfs. Neither needs the lock. */
#pragma once

#include "runtime/shim/message.h"

/* It may change the calling thread's working directory. After a failure, unmount. */
MUST_USE int rootfs_mount(struct arena *a, const char *bundle, Mount *const *mounts, size_t count);

/* With all that is mounted below it. It is no error if nothing is. */
MUST_USE int rootfs_unmount(struct arena *a, const char *bundle);

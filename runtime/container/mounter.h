/*
 * Host mounts, made by descriptor so that no link or rename in an image can redirect one. A
 * function that makes a mount returns it detached. These return a bare errno.
 */
#pragma once

#include "lib/arena.h"

/* `path` may be "" for `dir` itself. */
MUST_USE int mounter_clone(int dir, const char *path, bool recursive);
MUST_USE int mounter_tmpfs(const char *size); /* may be NULL */
MUST_USE int mounter_proc(void);              /* of the caller's pid namespace; processes only */
MUST_USE int mounter_whole_proc(void);

MUST_USE int mounter_attach(int mount, int dir, const char *name);

/* Adds MS_RDONLY, MS_NOSUID, MS_NODEV or MS_NOEXEC to an attached mount. */
MUST_USE int mounter_restrict(int mount, uint64_t flags, bool recursive);

/* An O_PATH descriptor, resolved as if `root` were the root. */
MUST_USE int open_in_root(int root, const char *path, int flags);

/* The same, making what is missing: directories, and at the end one or else an empty file. */
MUST_USE int make_in_root(struct arena *a, int root, const char *path, bool directory);

/* Attaches a mount at `path`, making the mount point. */
MUST_USE int mounter_attach_in_root(struct arena *a, int mount, int root, const char *path);

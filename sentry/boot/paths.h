/* Paths in the guest's tree, as the Sentry itself uses them before any task does. */
#pragma once

#include "sentry/kernel/container.h"
#include "sentry/vfs/vfs.h"

#define AS_ROOT(fs, text) PATHNAME(cred_root(), fs, text)

/* At the root of the container's first mount namespace. */
MUST_USE int boot_fs_context(struct container *c, mode_t umask, struct fs_context **ret);

/*
 * Looks an absolute path up, making what is missing: directories, and at the end one or else an
 * empty file. A dangling link gets its target. Both yield.
 */
MUST_USE int boot_path_make(const struct fs_context *fs, const char *path, bool directory,
			    struct path *ret);
MUST_USE int boot_path_make_parent(const struct fs_context *fs, const char *path);

/* What CLONE_FS shares: the root, the working directory and the umask. Nothing here yields. */
#pragma once

#include "sentry/vfs/mount.h"

struct fs_context {
	struct ref ref;
	struct path root, cwd;
	mode_t umask;
	LIST_ENTRY(fs_context) link; /* pivot_root visits them all */
};

/* Works in `root`, with a umask of 022. */
MUST_USE int fs_context_create(const struct path *root, struct fs_context **ret);
MUST_USE int fs_context_copy(const struct fs_context *fs, struct fs_context **ret);
struct fs_context *fs_context_get(struct fs_context *fs);
void fs_context_put(struct fs_context *fs);
DEFINE_DROP(fs_context, fs_context_put)

void fs_context_set_root(struct fs_context *fs, const struct path *root);
void fs_context_set_cwd(struct fs_context *fs, const struct path *cwd);

/* Moves every root and working directory that is at `from`. */
void fs_contexts_move(const struct path *from, const struct path *to);

/* Whether its root is not that of the namespace. */
bool fs_context_is_chrooted(const struct fs_context *fs, struct mount_ns *ns);

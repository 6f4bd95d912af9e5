#include "sentry/vfs/context.h"

#include "sentry/sync/heap.h"
#include "sentry/vfs/private.h"

enum {
	DEFAULT_UMASK = 022
};

static LIST_HEAD(, fs_context) contexts;

int fs_context_copy(const struct fs_context *fs, struct fs_context **ret)
{
	struct fs_context *copy = NEW(struct fs_context);

	if (!copy)
		return -ENOMEM;
	ref_init(&copy->ref);
	copy->root = path_get(&fs->root);
	copy->cwd = path_get(&fs->cwd);
	copy->umask = fs->umask;
	LIST_INSERT_HEAD(&contexts, copy, link);
	*ret = copy;
	return 0;
}

int fs_context_create(const struct path *root, struct fs_context **ret)
{
	struct fs_context model = { .root = *root, .cwd = *root, .umask = DEFAULT_UMASK };

	return fs_context_copy(&model, ret);
}

struct fs_context *fs_context_get(struct fs_context *fs)
{
	ref_get(&fs->ref);
	return fs;
}

void fs_context_put(struct fs_context *fs)
{
	if (!ref_put(&fs->ref))
		return;
	LIST_REMOVE(fs, link);
	path_drop(&fs->root);
	path_drop(&fs->cwd);
	heap_free(fs);
}

void fs_context_set_root(struct fs_context *fs, const struct path *root)
{
	path_set(&fs->root, root->mount, root->dentry);
}

void fs_context_set_cwd(struct fs_context *fs, const struct path *cwd)
{
	path_set(&fs->cwd, cwd->mount, cwd->dentry);
}

void fs_contexts_move(const struct path *from, const struct path *to)
{
	struct fs_context *fs;

	LIST_FOREACH(fs, &contexts, link) {
		if (path_equal(&fs->root, from))
			fs_context_set_root(fs, to);
		if (path_equal(&fs->cwd, from))
			fs_context_set_cwd(fs, to);
	}
}

bool fs_context_is_chrooted(const struct fs_context *fs, struct mount_ns *ns)
{
	SCOPED(path) struct path root = mount_ns_root(ns);

	return !path_equal(&fs->root, &root);
}

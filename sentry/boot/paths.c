#include "sentry/boot/paths.h"

#include "lib/writer.h"
#include "sentry/sync/heap.h"

enum {
	LINKS_MAX = 40
};

int boot_fs_context(struct container *c, mode_t umask, struct fs_context **ret)
{
	SCOPED(path) struct path root = mount_ns_root(c->ns->mount);

	TRY(fs_context_create(&root, ret));
	(*ret)->umask = umask;
	return 0;
}

/* Replaces the link that `name` ends in, in a path that goes on with `rest`, by its target. */
static int expand_link(const struct path *link, const char *name, const char *rest, char *path)
{
	char expanded[PATH_MAX];
	char target[PATH_MAX];
	struct writer w = writer_of(expanded, sizeof(expanded));
	int len = (int)TRY(vfs_readlink(link, target, sizeof(target)));
	int kept = len && *target == '/' ? 0 : (int)(strrchr(name, '/') - name);

	writer_printf(&w, "%.*s/%.*s%s", kept, name, len, target, rest);
	if (writer_overflowed(&w))
		return -ENAMETOOLONG;
	memcpy(path, writer_finish(&w), w.wanted + 1);
	return 0;
}

/* Makes the first `len` bytes of `path` exist. Returns 1 if it has rewritten `path` instead. */
static int make_prefix(const struct fs_context *fs, char *path, size_t len, bool directory)
{
	SCOPED(heap) char *name = heap_copy(path, len + 1);
	SCOPED(path) struct path found = { 0 };

	if (!name)
		return -ENOMEM;
	name[len] = '\0';
	int result = vfs_lookup(AS_ROOT(fs, name), LOOKUP_FOLLOW, &found);

	if (result != -ENOENT)
		return result;
	if (vfs_lookup(AS_ROOT(fs, name), 0, &found) == 0)
		return expand_link(&found, name, path + len, path) ?: 1;
	if (directory)
		return vfs_mkdir(AS_ROOT(fs, name), 0755);
	return vfs_mknod(AS_ROOT(fs, name), S_IFREG | 0644, 0, NULL);
}

static int make_missing(const struct fs_context *fs, const char *wanted, bool directory)
{
	SCOPED(heap) char *path = heap_alloc(PATH_MAX);
	unsigned links = 0;

	if (!path)
		return -ENOMEM;
	memcpy(path, wanted, strnlen(wanted, PATH_MAX - 1));
	for (size_t len = 0; path[len];) {
		len = (size_t)(strchrnul(path + len + 1, '/') - path);
		if (!TRY(make_prefix(fs, path, len, directory || path[len])))
			continue;
		if (++links > LINKS_MAX)
			return -ELOOP;
		len = 0;
	}
	return 0;
}

int boot_path_make(const struct fs_context *fs, const char *path, bool directory, struct path *ret)
{
	int result = vfs_lookup(AS_ROOT(fs, path), LOOKUP_FOLLOW, ret);

	if (result != -ENOENT)
		return result;
	TRY(make_missing(fs, path, directory));
	return vfs_lookup(AS_ROOT(fs, path), LOOKUP_FOLLOW, ret);
}

int boot_path_make_parent(const struct fs_context *fs, const char *path)
{
	SCOPED(heap) char *parent = heap_string(path);

	if (!parent)
		return -ENOMEM;
	*strrchr(parent, '/') = '\0';
	return make_missing(fs, parent, true);
}

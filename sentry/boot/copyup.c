/* The image chooses the depth of the tree, so what is left to do is a list and not the stack. */
#include "sentry/boot/copyup.h"

#include <limits.h>

#include "sentry/sync/heap.h"

enum {
	COPY_CHUNK = 64 << 10
};

struct entry {
	TAILQ_ENTRY(entry) link;
	char name[]; /* from the root of either mount */
};

struct copier {
	const struct fs_context *fs;
	struct path from, to;
	TAILQ_HEAD(, entry) left;
	char *buffer;
};

struct lister {
	struct dir_cursor cursor;
	struct copier *copier;
	const char *dir;
	int error;
};

#define BELOW(c, root, name)                                                                       \
	(&(const struct pathname){ cred_root(), (c)->fs, name, &(c)->root, LOOKUP_BENEATH })

static bool note_entry(struct dir_cursor *cursor, const char *name, uint64_t ino, unsigned type,
		       int64_t next)
{
	struct lister *lister = CONTAINER_OF(cursor, struct lister, cursor);
	size_t size = strlen(lister->dir) + sizeof("/") + strlen(name);

	if (!strcmp(name, ".") || !strcmp(name, ".."))
		return true;
	struct entry *entry = size <= PATH_MAX ? heap_alloc(sizeof(*entry) + size) : NULL;

	if (!entry) {
		lister->error = size <= PATH_MAX ? -ENOMEM : -ENAMETOOLONG;
		return false;
	}
	snprintf(entry->name, size, "%s/%s", lister->dir, name);
	TAILQ_INSERT_HEAD(&lister->copier->left, entry, link);
	return true;
}

static int list(struct copier *c, const char *dir)
{
	struct lister lister = { { .emit = note_entry }, c, dir };
	SCOPED(file) struct file *f = NULL;
	int64_t before;

	TRY(vfs_open(BELOW(c, from, dir), O_RDONLY | O_DIRECTORY, 0, &f));
	do {
		before = lister.cursor.pos;
		TRY(file_readdir(f, &lister.cursor));
	} while (!lister.error && lister.cursor.pos != before);
	return lister.error;
}

static int copy_contents(struct copier *c, const char *name)
{
	SCOPED(file) struct file *from = NULL;
	SCOPED(file) struct file *to = NULL;

	TRY(vfs_open(BELOW(c, from, name), O_RDONLY, 0, &from));
	TRY(vfs_open(BELOW(c, to, name), O_WRONLY | O_CREAT | O_EXCL, 0, &to));
	for (int64_t pos = 0;;) {
		size_t len = (size_t)TRY(file_pread(from, c->buffer, COPY_CHUNK, pos));
		struct io chunk = io_over(c->buffer, len, pos);

		if (!len)
			return 0;
		while (chunk.left)
			TRY(file_write(to, &chunk));
		pos = chunk.pos;
	}
}

static int copy_link(struct copier *c, const struct path *link, const char *name)
{
	c->buffer[TRY(vfs_readlink(link, c->buffer, PATH_MAX))] = '\0';
	return vfs_symlink(BELOW(c, to, name), c->buffer);
}

static int make_like(struct copier *c, const struct path *original, const struct attr *attr,
		     const char *name)
{
	switch (attr->mode & S_IFMT) {
	case S_IFDIR:
		return vfs_mkdir(BELOW(c, to, name), 0) ?: list(c, name);
	case S_IFREG:
		return copy_contents(c, name);
	case S_IFLNK:
		return copy_link(c, original, name);
	default:
		return vfs_mknod(BELOW(c, to, name), attr->mode, attr->rdev, NULL);
	}
}

/* The mode comes last, since a change of owner clears the set-id bits. */
static int copy_entry(struct copier *c, const char *name)
{
	SCOPED(path) struct path original = { 0 };
	SCOPED(path) struct path copy = { 0 };
	struct attr attr;

	TRY(vfs_lookup(BELOW(c, from, name), 0, &original));
	TRY(vfs_getattr(&original, &attr));
	TRY(make_like(c, &original, &attr, name));
	TRY(vfs_lookup(BELOW(c, to, name), 0, &copy));
	TRY(vfs_chown(&copy, cred_root(), attr.uid, attr.gid));
	if (S_ISLNK(attr.mode))
		return 0;
	return vfs_setattr(&copy, cred_root(),
			   &(struct attr_change){ ATTR_MODE, attr.mode & ALLPERMS });
}

int copy_up(const struct fs_context *fs, struct mount *from, struct mount *to, bool has_rules)
{
	SCOPED(heap) char *buffer = heap_buffer(COPY_CHUNK);
	struct copier c = { fs, { from, from->root }, { to, to->root }, .buffer = buffer };

	TAILQ_INIT(&c.left);
	int result = buffer ? list(&c, ".") : -ENOMEM;

	while (!TAILQ_EMPTY(&c.left)) {
		SCOPED(heap) struct entry *entry = TAILQ_FIRST(&c.left);

		TAILQ_REMOVE(&c.left, entry, link);
		result = result ?: copy_entry(&c, entry->name);
		if (has_rules && result == -EACCES)
			result = 0;
	}
	return has_rules && result == -EACCES ? 0 : result;
}

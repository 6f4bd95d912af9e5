/* Open directories. Each reads from a merged copy of the names, which it takes anew at the start.
 */
#include <dirent.h>

#include "sentry/fs/overlay/internal.h"
#include "sentry/sync/heap.h"

enum {
	DOTS = 2, /* the position of the first real name */
	FIRST_CAPACITY = 32,
};

struct merged_name {
	char *name;
	uint64_t ino;
	unsigned type;
};

struct merged {
	struct dir_cursor cursor; /* over the lower directory */
	struct overlay_node *dir;
	struct merged_name *names;
	size_t count, capacity;
	int error;
};

static void merged_destroy(struct merged *m)
{
	for (size_t i = 0; i < m->count; i++)
		heap_free(m->names[i].name);
	heap_free(m->names);
	heap_free(m);
}

DEFINE_DROP(merged, merged_destroy)

static int add(struct merged *m, const char *name, uint64_t ino, unsigned type)
{
	if (m->count == m->capacity) {
		size_t capacity = m->capacity * 2 ?: FIRST_CAPACITY;
		struct merged_name *grown = heap_resize(m->names, capacity * sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		m->names = grown;
		m->capacity = capacity;
	}
	m->names[m->count] = (struct merged_name){ heap_string(name), ino, type };
	return m->names[m->count++].name ? 0 : -ENOMEM;
}

static bool add_lower(struct dir_cursor *c, const char *name, uint64_t ino, unsigned type,
		      int64_t next)
{
	struct merged *m = CONTAINER_OF(c, struct merged, cursor);

	if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && !overlay_entry_find(m->dir, name))
		m->error = add(m, name, ino, type);
	return !m->error;
}

static int read_lower(struct merged *m)
{
	SCOPED(file) struct file *lower = NULL;

	TRY(overlay_open_lower(m->dir, &lower));
	m->cursor.emit = add_lower;
	int result = file_readdir(lower, &m->cursor);

	return result < 0 && result != -ENOENT ? result : m->error;
}

static int merge(struct overlay_node *dir, struct merged **ret)
{
	SCOPED(merged) struct merged *m = NEW(struct merged);

	if (!m)
		return -ENOMEM;
	m->dir = dir;
	if (dir->lower)
		TRY(read_lower(m));
	for (struct overlay_entry *e = NULL; (e = overlay_entry_next(dir, e));) {
		if (e->node)
			TRY(add(m, e->name, e->node->inode.attr.ino,
				IFTODT(e->node->inode.attr.mode)));
	}
	*ret = MOVE(m);
	return 0;
}

int overlay_check_empty(struct overlay_node *dir)
{
	SCOPED(merged) struct merged *m = NULL;

	TRY(merge(dir, &m));
	return m->count ? -ENOTEMPTY : 0;
}

static void directory_release(struct file *f)
{
	if (f->data)
		merged_destroy(f->data);
}

static int directory_readdir(struct file *f, struct dir_cursor *c)
{
	struct merged *m = f->data;

	if (!m || c->pos == 0) {
		TRY(merge(overlay_node(f->inode), &m));
		directory_release(f);
		f->data = m;
	}
	if (!dir_emit_dots(c, f))
		return 0;
	for (uint64_t i = c->pos - DOTS; i < m->count; i++) {
		const struct merged_name *at = &m->names[i];

		if (!dir_emit(c, at->name, at->ino, at->type, (int64_t)i + DOTS + 1))
			break;
	}
	return 0;
}

static int directory_set_listing(struct file *f, const struct dir_name *names, size_t count)
{
	f->data = NEW(struct merged);
	for (size_t i = 0; f->data && i < count; i++)
		TRY(add(f->data, names[i].name, names[i].ino, names[i].type));
	return f->data ? 0 : -ENOMEM;
}

const struct file_ops overlay_directory_ops = {
	.seek = file_seek_generic,
	.readdir = directory_readdir,
	.sync = overlay_sync,
	.release = directory_release,
	.object = &opened_file_object,
	.set_listing = directory_set_listing,
};

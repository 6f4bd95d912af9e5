#include "sentry/fs/name_list.h"

#include "lib/sort.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/file.h"

enum {
	FIRST_CAPACITY = 16
};

struct collector {
	struct dir_cursor cursor;
	struct name_list *list;
	int error;
};

int name_list_add(struct name_list *list, const char *name)
{
	if (list->count == list->capacity) {
		size_t capacity = list->capacity * 2 ?: FIRST_CAPACITY;
		char **grown = heap_resize(list->at, capacity * sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		list->at = grown;
		list->capacity = capacity;
	}
	list->at[list->count] = heap_string(name);
	if (!list->at[list->count])
		return -ENOMEM;
	list->count++;
	return 0;
}

static bool collect(struct dir_cursor *cursor, const char *name, uint64_t ino, unsigned type,
		    int64_t next)
{
	struct collector *c = CONTAINER_OF(cursor, struct collector, cursor);

	if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
		c->error = name_list_add(c->list, name);
	return !c->error;
}

int name_list_read(struct name_list *list, const struct path *dir)
{
	SCOPED(file) struct file *f = NULL;
	struct collector c = { { .emit = collect }, list };

	TRY(file_open(dir, O_RDONLY, cred_root(), &f));
	TRY(file_readdir(f, &c.cursor));
	return c.error;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

const char *name_list_next(struct name_list *list)
{
	if (!list->taken)
		sort(list->at, list->count, sizeof(*list->at), compare_names);
	if (list->taken == list->count)
		return NULL;
	const char *name = list->at[list->taken];

	while (list->taken < list->count && !strcmp(list->at[list->taken], name))
		list->taken++;
	return name;
}

void name_list_drop(struct name_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		heap_free(list->at[i]);
	heap_free(list->at);
	*list = (struct name_list){ 0 };
}

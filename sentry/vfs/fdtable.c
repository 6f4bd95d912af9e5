#include "sentry/vfs/fdtable.h"

#include "sentry/sync/heap.h"
#include "sentry/vfs/locks.h"
#include "sentry/vfs/notify.h"

enum {
	FIRST_CAPACITY = 64
};

static int grow_to_hold(struct fdtable *table, int fd)
{
	int capacity = MAX(table->capacity, FIRST_CAPACITY);

	if (fd < table->capacity)
		return 0;
	if (fd >= FD_MAX)
		return -EMFILE;
	while (capacity <= fd)
		capacity *= 2;
	size_t size = (size_t)capacity * sizeof(struct fd_slot);
	struct fd_slot *slots = table->slots ? heap_resize(table->slots, size) : heap_alloc(size);

	if (!slots)
		return -ENOMEM;
	table->slots = slots;
	table->capacity = capacity;
	return 0;
}

int fdtable_create(struct fdtable **ret)
{
	struct fdtable *table = NEW(struct fdtable);

	if (!table)
		return -ENOMEM;
	ref_init(&table->ref);
	*ret = table;
	return 0;
}

int fdtable_copy(const struct fdtable *table, struct fdtable **ret)
{
	SCOPED(fdtable) struct fdtable *copy = NULL;

	TRY(fdtable_create(&copy));
	for (int fd = fd_next(table, 0); fd >= 0; fd = fd_next(table, fd + 1))
		TRY(fd_replace(copy, fd, table->slots[fd].file, table->slots[fd].cloexec));
	*ret = MOVE(copy);
	return 0;
}

struct fdtable *fdtable_get(struct fdtable *table)
{
	ref_get(&table->ref);
	return table;
}

void fdtable_put(struct fdtable *table)
{
	if (!ref_put(&table->ref))
		return;
	for (int fd = fd_next(table, 0); fd >= 0; fd = fd_next(table, fd + 1))
		fd_close(table, fd);
	heap_free(table->slots);
	heap_free(table);
}

int fdtable_unshare(struct fdtable **table)
{
	struct fdtable *shared = *table;

	if (ref_count(&shared->ref) == 1)
		return 0;
	TRY(fdtable_copy(shared, table));
	fdtable_put(shared);
	return 0;
}

void fdtable_close_on_exec(struct fdtable *table)
{
	for (int fd = fd_next(table, 0); fd >= 0; fd = fd_next(table, fd + 1))
		if (table->slots[fd].cloexec)
			fd_close(table, fd);
}

int fd_lookup_any(const struct fdtable *table, int fd, struct file **ret)
{
	struct file *f = fd_peek(table, fd);

	if (!f)
		return -EBADF;
	*ret = file_get(f);
	return 0;
}

int fd_lookup(const struct fdtable *table, int fd, struct file **ret)
{
	struct file *f = fd_peek(table, fd);

	if (!f || file_is_path(f))
		return -EBADF;
	*ret = file_get(f);
	return 0;
}

int fd_next(const struct fdtable *table, int from)
{
	for (int fd = MAX(from, 0); fd < table->capacity; fd++)
		if (table->slots[fd].file)
			return fd;
	return -1;
}

int fd_reserve(struct fdtable *table, int lowest, uint64_t limit)
{
	int fd = MAX(lowest, table->first_free);

	while (fd < table->capacity && (table->slots[fd].file || table->slots[fd].reserved))
		fd++;
	if ((uint64_t)fd >= limit)
		return -EMFILE;
	TRY(grow_to_hold(table, fd));
	if (lowest <= table->first_free)
		table->first_free = fd + 1;
	table->slots[fd].reserved = true;
	return fd;
}

void fd_install(struct fdtable *table, int fd, struct file *f, bool cloexec)
{
	table->slots[fd] = (struct fd_slot){ .file = file_get(f), .cloexec = cloexec };
}

void fd_unreserve(struct fdtable *table, int fd)
{
	table->slots[fd] = (struct fd_slot){ 0 };
	table->first_free = MIN(table->first_free, fd);
}

int fd_add(struct fdtable *table, struct file *f, bool cloexec, uint64_t limit)
{
	int fd = TRY(fd_reserve(table, 0, limit));

	fd_install(table, fd, f, cloexec);
	return fd;
}

/* Closing any descriptor of a file ends what the whole table had asked for on it. */
static void release(const struct fdtable *table, struct file *f)
{
	if (!file_is_path(f)) {
		if (f->ops->flush)
			f->ops->flush(f);
		dnotify_flush(f, table);
		locks_release(f->inode, table);
	}
	file_put(f);
}

int fd_replace(struct fdtable *table, int fd, struct file *f, bool cloexec)
{
	TRY(grow_to_hold(table, fd));
	struct fd_slot old = table->slots[fd];

	if (old.reserved)
		return -EBUSY;
	fd_install(table, fd, f, cloexec);
	if (old.file)
		release(table, old.file);
	return fd;
}

int fd_close(struct fdtable *table, int fd)
{
	struct file *f = fd_peek(table, fd);

	if (!f)
		return -EBADF;
	fd_unreserve(table, fd);
	release(table, f);
	return 0;
}

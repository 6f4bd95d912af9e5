#include "sentry/fs/saved_bytes.h"

#include "lib/ref.h"
#include "sentry/abi/address.h"
#include "sentry/fs/hostio.h"
#include "sentry/host/fd.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

#include <unistd.h>

#define COPY_CHUNK KIB(256)

enum {
	MAX_APART = 512 /* each is a descriptor in every copy */
};

/* One of the snapshot's files, while it is written. */
struct sink {
	int number, fd;
	uint64_t end;
};

struct sinks {
	struct sink shared;
	unsigned apart;
	char buffer[COPY_CHUNK];
};

struct data_file {
	struct ref ref;
	int fd;
	int loaders_fd; /* only compared, while loading */
};

struct saved_bytes {
	struct ref ref;
	struct data_file *file; /* NULL if there is no data */
	int64_t size;
	bool apart;
	size_t count;
	struct run {
		int64_t start, end, at;
	} runs[];
};

static const char note_key;

static void sinks_destroy(void *note)
{
	host_fd_drop(&((struct sinks *)note)->shared.fd);
	heap_free(note);
}

static int sinks_of(struct saver *s, struct sinks **ret)
{
	*ret = saver_note(s, &note_key);
	if (*ret)
		return 0;
	*ret = NEW(struct sinks);
	if (!*ret)
		return -ENOMEM;
	(*ret)->shared.fd = -1;
	return saver_set_note(s, &note_key, *ret, sinks_destroy);
}

/* A host file may end early, if it is cut meanwhile; the rest is then zeroes. */
static int write_run(const struct byte_source *source, struct run run, int fd, char *buffer)
{
	for (int64_t pos = run.start; pos < run.end;) {
		struct io dst = io_over(buffer, MIN((uint64_t)(run.end - pos), COPY_CHUNK), pos);
		ssize_t len = TRY(source->read(source->object, &dst));

		len = len ?: (ssize_t)io_zero(&dst, dst.left);
		TRY(saver_write(fd, buffer, len, run.at + pos - run.start));
		pos += len;
	}
	return 0;
}

/* Whether there is another run after `run`, which it then replaces. */
static int next_run(const struct byte_source *source, struct run *run)
{
	int64_t start = run->end < source->size ? source->find(source->object, run->end, SEEK_DATA)
						: -ENXIO;

	if (start == -ENXIO || start >= source->size)
		return false;
	run->start = TRY(start);
	run->end = MIN(TRY(source->find(source->object, start, SEEK_HOLE)), source->size);
	return run->end > run->start;
}

static int save_runs(struct saver *s, const struct byte_source *source, struct sinks *sinks,
		     struct sink *sink)
{
	bool shared = sink == &sinks->shared;
	struct run run = { 0 };

	while (TRY(next_run(source, &run))) {
		if (sink->fd < 0)
			sink->number = TRY(saver_new_file(s, &sink->fd));
		run.at = shared ? (int64_t)sink->end : run.start;
		TRY(write_run(source, run, sink->fd, sinks->buffer));
		sink->end = run.at + run.end - run.start;
		save_int(s, run.end - run.start);
		save_int(s, run.start);
		save_int(s, run.at);
	}
	save_int(s, 0);
	if (!run.end)
		return 0;
	save_uint(s, sink->number);
	return shared ? 0 : host_truncate(sink->fd, source->size);
}

int saved_bytes_save(struct saver *s, const struct byte_source *source, bool apart)
{
	struct sink own = { .fd = -1 };
	struct sinks *sinks;

	TRY(sinks_of(s, &sinks));
	apart = apart && sinks->apart++ < MAX_APART;
	save_int(s, source->size);
	save_uint(s, apart);
	int result = save_runs(s, source, sinks, apart ? &own : &sinks->shared);

	host_fd_drop(&own.fd);
	return result;
}

static int64_t find_in_fd(void *fd, int64_t offset, int whence)
{
	return host_seek(*(int *)fd, offset, whence);
}

static ssize_t read_fd(void *fd, struct io *dst)
{
	return hostio_read(*(int *)fd, dst, dst->pos, 0);
}

int saved_bytes_save_fd(struct saver *s, int fd, int64_t size)
{
	return saved_bytes_save(s, &(struct byte_source){ &fd, size, find_in_fd, read_fd }, false);
}

static void data_file_put(void *object)
{
	struct data_file *file = object;

	if (!ref_put(&file->ref))
		return;
	host_close(file->fd);
	heap_free(file);
}

/* All that are not apart share one descriptor. */
static int open_data(struct loader *l, int fd, struct saved_bytes *b)
{
	struct data_file *shared = loader_note(l, &note_key);

	if (shared && shared->loaders_fd == fd) {
		ref_get(&shared->ref);
		b->file = shared;
		return 0;
	}
	SCOPED(heap) struct data_file *file = NEW(struct data_file);

	if (!file)
		return -ENOMEM;
	*file = (struct data_file){ { 1 }, TRY(host_dup(fd)), fd };
	b->file = MOVE(file);
	if (shared || b->apart)
		return 0;
	ref_get(&b->file->ref);
	return loader_set_note(l, &note_key, b->file, data_file_put);
}

static int load_data(struct loader *l, struct saved_bytes *b)
{
	uint64_t size = 0;
	int fd = load_file(l, &size);
	bool fits = !b->apart || size == (uint64_t)b->size;

	for (const struct run *run = b->runs; run < b->runs + b->count; run++)
		fits &= (uint64_t)run->at + (run->end - run->start) <= size &&
			(!b->apart || run->at == run->start);
	TRY(load_require(l, fits, "a file's data is cut short"));
	return open_data(l, fd, b);
}

static int load_runs(struct loader *l, struct saved_bytes **b)
{
	size_t capacity = 0;

	for (int64_t len, end = 0; (len = load_int(l, 0, (*b)->size - end));) {
		int64_t start = load_int(l, end, (*b)->size - len), at = load_int(l, 0, INT64_MAX);

		TRY(load_status(l));
		if ((*b)->count == capacity) {
			capacity = capacity * 2 ?: 1;
			void *grown = heap_resize(*b, sizeof(**b) + capacity * sizeof(struct run));

			if (!grown)
				return -ENOMEM;
			*b = grown;
		}
		end = start + len;
		(*b)->runs[(*b)->count++] = (struct run){ start, end, at };
	}
	return load_status(l);
}

int saved_bytes_load(struct loader *l, struct saved_bytes **ret)
{
	SCOPED(saved_bytes) struct saved_bytes *b = NEW(struct saved_bytes);

	if (!b)
		return -ENOMEM;
	ref_init(&b->ref);
	b->size = load_int(l, 0, INT64_MAX);
	b->apart = load_bool(l);
	TRY(load_runs(l, &b));
	if (b->count)
		TRY(load_data(l, b));
	*ret = MOVE(b);
	return 0;
}

struct saved_bytes *saved_bytes_get(struct saved_bytes *b)
{
	ref_get(&b->ref);
	return b;
}

void saved_bytes_put(struct saved_bytes *b)
{
	if (!ref_put(&b->ref))
		return;
	if (b->file)
		data_file_put(b->file);
	heap_free(b);
}

int64_t saved_bytes_size(const struct saved_bytes *b)
{
	return b->size;
}

uint64_t saved_bytes_pages(const struct saved_bytes *b)
{
	uint64_t pages = 0;

	for (const struct run *run = b->runs; run < b->runs + b->count; run++)
		pages += (run->end - 1) / PAGE_SIZE - run->start / PAGE_SIZE + 1;
	return pages;
}

int saved_bytes_fd(const struct saved_bytes *b)
{
	return b->apart && b->file ? b->file->fd : -1;
}

/* The first run that ends beyond the offset; after the last, an empty one at the end. */
static struct run run_from(const struct saved_bytes *b, int64_t offset)
{
	size_t low = 0, high = b->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (b->runs[middle].end <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low < b->count ? b->runs[low] : (struct run){ b->size, b->size };
}

int64_t saved_bytes_find(const struct saved_bytes *b, int64_t offset, int whence)
{
	struct run run = run_from(b, offset);

	if (whence == SEEK_HOLE)
		return offset < run.start ? offset : run.end;
	return run.start < run.end ? MAX(offset, run.start) : -ENXIO;
}

static ssize_t read_piece(const struct saved_bytes *b, struct io *dst)
{
	struct run run = run_from(b, dst->pos);
	size_t len = MIN(dst->left, (size_t)(run.end - dst->pos));

	if (dst->pos < run.start)
		return (ssize_t)io_zero(dst, run.start - dst->pos);
	ssize_t done =
		UNLOCKED(host_read(b->file->fd, dst->at, len, run.at + (dst->pos - run.start), 0));

	return done > 0 ? (ssize_t)io_advance(dst, done) : -EIO;
}

ssize_t saved_bytes_read(struct saved_bytes *b, struct io *dst)
{
	SCOPED(saved_bytes) struct saved_bytes *held = saved_bytes_get(b);
	size_t room = dst->left;

	while (dst->left && dst->pos < b->size)
		TRY(read_piece(b, dst));
	return (ssize_t)(room - dst->left);
}

int saved_bytes_copy(struct saved_bytes *b, int64_t end,
		     ssize_t (*write)(void *object, struct io *src), void *object)
{
	size_t capacity = MIN((uint64_t)MIN(end, b->size), COPY_CHUNK);
	SCOPED(heap) char *buffer = heap_buffer(capacity + 1);

	if (!buffer)
		return -ENOMEM;
	for (int64_t pos = 0; (pos = saved_bytes_find(b, pos, SEEK_DATA)) >= 0 && pos < end;) {
		struct io dst = io_over(buffer, MIN(capacity, (size_t)(end - pos)), pos);
		struct io src = io_over(buffer, TRY(read_piece(b, &dst)), pos);

		while (src.left)
			TRY(write(object, &src));
		pos = src.pos;
	}
	return 0;
}

static ssize_t write_fd(void *fd, struct io *src)
{
	return hostio_write(*(int *)fd, src, src->pos, 0);
}

int saved_bytes_copy_to_fd(struct saved_bytes *b, int64_t end, int fd)
{
	return saved_bytes_copy(b, end, write_fd, &fd);
}

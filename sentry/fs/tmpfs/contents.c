/*
 * The bytes of a tmpfs file, and the pages that they are charged as. For a file in the store the
 * host knows where the holes are, so its count of blocks is ours.
 */
#include <linux/magic.h>
#include <unistd.h>

#include "sentry/fs/hostio.h"
#include "sentry/fs/tmpfs/private.h"
#include "sentry/host/fd.h"
#include "sentry/host/system.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "sentry/vfs/caller.h"

#define BLOCKS_PER_PAGE (PAGE_SIZE / 512)
#define HEAP_PAGES UINT64_C(64) /* as many as `present` has bits */
#define HEAP_LIMIT (HEAP_PAGES * PAGE_SIZE)

/*
 * When memory runs out the host kills a stub, and never the thread that fills a file for it. So
 * that thread looks for its caller after each piece, which is less than the death of any stub
 * frees.
 */
#define FILL_PIECE KIB(64)

static struct tmpfs *fs_of(const struct node *n)
{
	return tmpfs_of(n->inode.sb);
}

static uint64_t pages_for(uint64_t bytes)
{
	return ALIGN_UP(bytes, PAGE_SIZE) / PAGE_SIZE;
}

static uint64_t pages_touched(uint64_t offset, uint64_t len)
{
	return pages_for(offset + len) - offset / PAGE_SIZE;
}

static uint64_t pages_held(const struct node *n)
{
	return n->inode.attr.blocks / BLOCKS_PER_PAGE;
}

static uint64_t pages_free(const struct node *n)
{
	uint64_t limit = fs_of(n)->options.max_pages;

	return limit ? limit - MIN(limit, fs_of(n)->pages) : UINT64_MAX;
}

static void set_pages_held(struct node *n, uint64_t pages)
{
	fs_of(n)->pages += pages - pages_held(n);
	n->inode.attr.blocks = (int64_t)(pages * BLOCKS_PER_PAGE);
}

void contents_recount(struct node *n)
{
	struct stat st;

	if (n->contents.saved)
		set_pages_held(n, saved_bytes_pages(n->contents.saved));
	else if (!n->contents.stored)
		set_pages_held(n, __builtin_popcountll(n->contents.present));
	else if (host_stat(n->contents.stored->fd, &st) == 0)
		set_pages_held(n, st.st_blocks / BLOCKS_PER_PAGE);
}

static void free_heap_bytes(struct contents *c)
{
	heap_free(MOVE(c->bytes));
	c->capacity = 0;
	c->present = 0;
}

void contents_release(struct node *n)
{
	set_pages_held(n, 0);
	free_heap_bytes(&n->contents);
	store_file_drop(&n->contents.stored);
	saved_bytes_drop(&n->contents.saved);
	saved_bytes_drop(&n->contents.lent);
}

int contents_restore(struct node *n, struct saved_bytes *bytes)
{
	uint64_t pages = saved_bytes_pages(bytes);

	contents_release(n);
	n->contents = (struct contents){ .saved = pages ? saved_bytes_get(bytes) : NULL };
	n->inode.attr.size = saved_bytes_size(bytes);
	if (pages > pages_free(n))
		return -ENOSPC;
	contents_recount(n);
	return 0;
}

static bool is_present(const struct contents *c, uint64_t page)
{
	return page < HEAP_PAGES && c->present & BIT(page);
}

/* The first page from `page` on that is, or is not, present; or HEAP_PAGES. */
static uint64_t find_page(const struct contents *c, uint64_t page, bool present)
{
	while (page < HEAP_PAGES && is_present(c, page) != present)
		page++;
	return page;
}

static int copy_to_host(struct node *n, int fd)
{
	struct contents *c = &n->contents;
	uint64_t limit = MIN(c->capacity, (uint64_t)n->inode.attr.size);
	uint64_t page = 0;

	while ((page = find_page(c, page, true)) * PAGE_SIZE < limit) {
		uint64_t start = page * PAGE_SIZE;

		page = find_page(c, page, false);
		size_t len = MIN(page * PAGE_SIZE, limit) - start;

		TRY(hostio_prepay(fd, start, len, &c->paid));
		if ((size_t)TRY(UNLOCKED(host_write(fd, c->bytes + start, len, start, 0))) != len)
			return -ENOSPC;
	}
	return 0;
}

static void forget_saved(struct node *n)
{
	saved_bytes_put(MOVE(n->contents.saved));
	contents_recount(n);
}

/* Of a restored file's bytes, only the first `keep` are wanted. */
static int move_to_store(struct node *n, int64_t keep)
{
	SCOPED(store_file) struct store_file *stored = NULL;

	if (n->contents.stored)
		return 0;
	TRY(store_file_create(fs_of(n)->store, n->inode.attr.size, &stored));
	TRY(n->contents.saved ? saved_bytes_copy_to_fd(n->contents.saved, keep, stored->fd)
			      : copy_to_host(n, stored->fd));
	n->contents.stored = MOVE(stored);
	free_heap_bytes(&n->contents);
	if (n->contents.saved)
		forget_saved(n);
	return 0;
}

int contents_move_to_store(struct node *n)
{
	return move_to_store(n, INT64_MAX);
}

ssize_t contents_read(struct node *n, struct io *dst)
{
	const struct contents *c = &n->contents;

	if (dst->pos >= n->inode.attr.size)
		return 0;
	size_t len = MIN(dst->left, (size_t)(n->inode.attr.size - dst->pos));

	if (c->saved)
		return saved_bytes_read(c->saved, dst);
	if (c->stored) {
		int fd = c->stored->fd;

		return io_advance(dst, TRY(UNLOCKED(host_read(fd, dst->at, len, dst->pos, 0))));
	}
	size_t copied = io_put_contents(dst, c->bytes, MIN(c->capacity, dst->pos + len));

	return copied + io_zero(dst, len - copied);
}

int64_t contents_find(struct node *n, int64_t offset, int whence)
{
	const struct contents *c = &n->contents;
	int64_t size = n->inode.attr.size;

	if (offset < 0 || offset >= size)
		return -ENXIO;
	if (c->saved)
		return saved_bytes_find(c->saved, offset, whence);
	if (c->stored)
		return host_seek(c->stored->fd, offset, whence);
	uint64_t page = find_page(c, offset / PAGE_SIZE, whence == SEEK_DATA);
	int64_t found = MAX(offset, (int64_t)(page * PAGE_SIZE));

	if (whence == SEEK_HOLE)
		return MIN(found, size);
	return is_present(c, page) && found < size ? found : -ENXIO;
}

static int grow_in_heap(struct contents *c, size_t end)
{
	size_t capacity = MIN(MAX(end, c->capacity + c->capacity / 2), HEAP_LIMIT);

	if (end <= c->capacity)
		return 0;
	uint8_t *bytes = c->bytes ? heap_resize(c->bytes, capacity) : heap_alloc(capacity);

	if (!bytes)
		return -ENOMEM;
	c->bytes = bytes;
	c->capacity = capacity;
	return 0;
}

/* Files leave half of the heap to the rest of the kernel, as long as the store will take them. */
static bool heap_is_crowded(void)
{
	const struct budget *budget = heap_budget();

	return budget && budget->used > budget->limit / 2;
}

static ssize_t thaw_piece(void *contents, struct io *src)
{
	struct contents *c = contents;

	c->present |= BIT(src->pos / PAGE_SIZE);
	return (ssize_t)io_get(src, c->bytes + src->pos, PAGE_SIZE - src->pos % PAGE_SIZE);
}

/* Gives a restored file bytes of its own: the first `keep` of those that were saved. */
static int thaw(struct node *n, int64_t keep)
{
	struct contents *c = &n->contents;

	keep = MIN(keep, n->inode.attr.size);
	if (!c->saved)
		return 0;
	if ((uint64_t)keep > HEAP_LIMIT || heap_is_crowded() || grow_in_heap(c, keep) < 0)
		return move_to_store(n, keep);
	TRY(saved_bytes_copy(c->saved, keep, thaw_piece, c));
	forget_saved(n);
	return 0;
}

static int make_room(struct node *n, uint64_t end)
{
	if (n->contents.stored || end <= n->contents.capacity)
		return 0;
	if ((end > HEAP_LIMIT || heap_is_crowded()) && contents_move_to_store(n) == 0)
		return 0;
	return end <= HEAP_LIMIT && grow_in_heap(&n->contents, end) == 0 ? 0 : -ENOSPC;
}

static ssize_t write_to_heap(struct node *n, struct io *src)
{
	struct contents *c = &n->contents;
	size_t done = 0;

	while (src->left) {
		uint64_t page = src->pos / PAGE_SIZE;

		if (!is_present(c, page) && !pages_free(n))
			return done ? (ssize_t)done : -ENOSPC;
		c->present |= BIT(page);
		contents_recount(n);
		done += io_get(src, c->bytes + src->pos, PAGE_SIZE - src->pos % PAGE_SIZE);
	}
	return done;
}

static int punch_stored(struct node *n, int64_t offset, int64_t len)
{
	int fd = n->contents.stored->fd;
	int result = UNLOCKED(
		host_allocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, len));

	contents_recount(n);
	return result;
}

static int allocate_stored(struct node *n, int64_t offset, int64_t len)
{
	int fd = n->contents.stored->fd;
	int result = hostio_prepay(fd, offset, len, &n->contents.paid)
			     ?: UNLOCKED(host_allocate(fd, FALLOC_FL_KEEP_SIZE, offset, len));

	contents_recount(n);
	return result;
}

/* Gives the file one page, unless that is a new one and there is none to give. */
static int claim_page(struct node *n, int64_t offset)
{
	bool full = !pages_free(n);
	uint64_t before = pages_held(n);

	TRY(allocate_stored(n, offset, PAGE_SIZE));
	if (!full || pages_held(n) <= before)
		return 0;
	/* What is mapped may have been stored into meanwhile. */
	if (!n->contents.writable_mappings)
		TRY(punch_stored(n, offset, PAGE_SIZE));
	return -ENOSPC;
}

/*
 * How much of a range of a stored file can be filled. Near the limit that depends on which pages it
 * has already, and only allocating one tells.
 */
static uint64_t fillable(struct node *n, uint64_t offset, uint64_t len)
{
	uint64_t at = ALIGN_DOWN(offset, PAGE_SIZE);

	if (pages_touched(offset, len) <= pages_free(n))
		return len;
	contents_recount(n);
	while (at < offset + len && claim_page(n, (int64_t)at) == 0)
		at += PAGE_SIZE;
	return at > offset ? MIN(len, at - offset) : 0;
}

static ssize_t write_piece(struct node *n, struct io *src, size_t most)
{
	size_t len = fillable(n, src->pos, MIN(src->left, most));
	int fd = n->contents.stored->fd;

	if (!len)
		return -ENOSPC;
	TRY(hostio_prepay(fd, src->pos, len, &n->contents.paid));
	ssize_t written = UNLOCKED(host_write(fd, src->at, len, src->pos, 0));

	contents_recount(n);
	return io_advance(src, TRY(written));
}

/* The throwaway layer's store is on disk. */
static bool is_in_memory(const struct store_file *file)
{
	struct statfs fs;

	return host_statfs(file->fd, &fs) < 0 || fs.f_type == TMPFS_MAGIC;
}

static ssize_t write_to_store(struct node *n, struct io *src)
{
	size_t done = 0;

	if (src->left <= FILL_PIECE || caller_memory_limit() == UINT64_MAX ||
	    !is_in_memory(n->contents.stored))
		return write_piece(n, src, SIZE_MAX);
	for (ssize_t last = FILL_PIECE; last == FILL_PIECE && src->left; done += last) {
		uint64_t held = pages_held(n);

		/* To ask is to hold the caller's memory for a moment, which the host may need back.
		 */
		if (n->contents.is_filling && caller_is_dead())
			return done ? (ssize_t)done : -EINTR;
		last = write_piece(n, src, FILL_PIECE);
		n->contents.is_filling = pages_held(n) != held;
		if (last < 0)
			return done ? (ssize_t)done : last;
	}
	return done;
}

ssize_t contents_write(struct node *n, struct io *src)
{
	TRY(thaw(n, INT64_MAX));
	TRY(make_room(n, (uint64_t)src->pos + src->left));
	ssize_t written = TRY(n->contents.stored ? write_to_store(n, src) : write_to_heap(n, src));

	n->inode.attr.size = MAX(n->inode.attr.size, src->pos);
	return written;
}

static void punch_heap(struct node *n, uint64_t start, uint64_t end)
{
	struct contents *c = &n->contents;

	for (uint64_t page = pages_for(start); page < MIN(end / PAGE_SIZE, HEAP_PAGES); page++)
		c->present &= ~BIT(page);
	if (!c->present)
		free_heap_bytes(c);
	else if (start < c->capacity)
		memset(c->bytes + start, 0, MIN(end, c->capacity) - start);
	contents_recount(n);
}

int contents_punch(struct node *n, int64_t offset, int64_t len)
{
	TRY(thaw(n, INT64_MAX));
	if (n->contents.stored)
		return punch_stored(n, offset, len);
	punch_heap(n, offset, (uint64_t)offset + len);
	return 0;
}

int contents_resize(struct node *n, int64_t size)
{
	TRY(thaw(n, size));
	if (n->contents.stored) {
		int fd = n->contents.stored->fd;

		TRY(UNLOCKED(host_truncate(fd, size)));
		contents_recount(n);
	} else {
		punch_heap(n, size, UINT64_MAX);
	}
	n->inode.attr.size = size;
	return 0;
}

/* What was allocated and never written is a hole to lseek(). */
static void take_back_unwritten(struct node *n, int64_t at, int64_t end)
{
	int fd = n->contents.stored->fd;

	while (at < end && !n->contents.writable_mappings) {
		int64_t data = host_seek(fd, at, SEEK_DATA);

		data = data == -ENXIO ? end : MIN(data, end);
		if (data < 0 || (data > at && punch_stored(n, at, data - at) < 0))
			return;
		at = host_seek(fd, data, SEEK_HOLE);
		if (at < 0)
			return;
	}
}

static int allocate_in_pieces(struct node *n, int64_t offset, int64_t end)
{
	int64_t at = offset;
	int result = 0;

	for (int64_t len; !result && at < end; at += len) {
		len = MIN(end - at, (int64_t)FILL_PIECE);
		result = caller_is_dead() ? -EINTR : allocate_stored(n, at, len);
	}
	if (result)
		take_back_unwritten(n, offset, at);
	return result;
}

int contents_allocate(struct node *n, int64_t offset, int64_t len, uint64_t memory_size)
{
	uint64_t wanted = pages_touched(offset, len);

	if (wanted - MIN(wanted, pages_held(n)) > pages_free(n))
		return -ENOSPC;
	TRY(contents_move_to_store(n));
	bool in_memory = is_in_memory(n->contents.stored);

	if (in_memory && (uint64_t)len > MIN(memory_size, host_memory_size()))
		return -ENOSPC;
	if (fillable(n, offset, len) < (uint64_t)len)
		return -ENOSPC;
	return in_memory ? allocate_in_pieces(n, offset, offset + len)
			 : allocate_stored(n, offset, len);
}

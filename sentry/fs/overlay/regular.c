/*
 * Open regular files. One that was opened before the node had bytes of its own holds the lower file
 * as its data, and reads the node's from the moment that they exist.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "sentry/fs/overlay/internal.h"
#include "sentry/sync/heap.h"

#define COPY_CHUNK KIB(128)

static int open_upper(struct overlay *fs, struct file **ret)
{
	const struct inode_spec spec = { .mode = S_IFREG | S_IRUSR | S_IWUSR };
	SCOPED(dentry) struct dentry *d = NULL;

	TRY(dentry_tmpfile(fs->upper->root, &spec, &d));
	return file_open(&(struct path){ fs->upper, d }, O_RDWR, cred_root(), ret);
}

static int resize(struct file *upper, int64_t size)
{
	return dentry_setattr(upper->path.dentry,
			      &(struct attr_change){ .mask = ATTR_SIZE, .size = size });
}

/* Leaves a hole for a chunk of zeroes. */
static int store_chunk(struct file *upper, const char *bytes, size_t len, int64_t pos)
{
	struct io src = io_over(bytes, len, pos);

	if (!bytes[0] && !memcmp(bytes, bytes + 1, len - 1))
		return 0;
	while (src.left)
		TRY(upper->ops->write(upper, &src));
	return 0;
}

static int copy_bytes(struct overlay_node *n, struct file *upper, int64_t keep)
{
	SCOPED(heap) char *chunk = heap_buffer(COPY_CHUNK);
	SCOPED(file) struct file *lower = NULL;
	int64_t pos = 0;

	if (!chunk)
		return -ENOMEM;
	TRY(overlay_open_lower(n, &lower));
	while (pos < keep) {
		ssize_t len =
			TRY(file_pread(lower, chunk, MIN((uint64_t)(keep - pos), COPY_CHUNK), pos));

		if (len == 0)
			break;
		if (sleeper_current()->killed)
			return -EINTR;
		TRY(store_chunk(upper, chunk, len, pos));
		pos += len;
	}
	return resize(upper, pos);
}

int overlay_own_data(struct overlay_node *n, int64_t keep)
{
	SCOPED(file) struct file *upper = NULL;

	HOLD(&n->copying);
	if (n->data)
		return 0;
	TRY(open_upper(overlay_of(n), &upper));
	if (keep)
		TRY(copy_bytes(n, upper, keep));
	n->data = MOVE(upper);
	n->inode.attr.size = n->data->inode->attr.size;
	return 0;
}

/* Passes on the result of a change to the node's bytes. */
static ssize_t resized(struct overlay_node *n, ssize_t result)
{
	n->inode.attr.size = n->data->inode->attr.size;
	return result;
}

/*
 * A store into a mapped hole takes space from the host's disk unasked. So a file that has been
 * mapped for writing is charged in full, and again before it grows.
 */
static int reserve(struct overlay_node *n, int64_t from, int64_t to)
{
	return from < to ? n->data->ops->allocate(n->data, FALLOC_FL_KEEP_SIZE, from, to - from)
			 : 0;
}

static int prepare_to_reach(struct overlay_node *n, int64_t offset)
{
	return n->reserved ? reserve(n, n->data->inode->attr.size, offset) : 0;
}

static int prepare_for_stores(struct overlay_node *n)
{
	HOLD(&n->copying);
	int result = n->reserved ? 0 : reserve(n, 0, n->data->inode->attr.size);

	n->reserved = result == 0;
	return result == -ENOSPC ? -ENOMEM : result;
}

int overlay_truncate(struct overlay_node *n, int64_t size)
{
	TRY(overlay_own_data(n, size));
	HOLD(&n->copying);
	TRY(prepare_to_reach(n, size));
	return (int)resized(n, resize(n->data, size));
}

static struct file *real_file(const struct file *f)
{
	return overlay_node(f->inode)->data ?: f->data;
}

static ssize_t regular_read(struct file *f, struct io *dst)
{
	struct file *real = real_file(f);

	return real->ops->read(real, dst);
}

static ssize_t regular_write(struct file *f, struct io *src)
{
	struct overlay_node *n = overlay_node(f->inode);

	HOLD(&n->copying);
	if (!(src->flags & IO_APPEND))
		TRY(prepare_to_reach(n, src->pos));
	return resized(n, n->data->ops->write(n->data, src));
}

static int64_t regular_seek(struct file *f, int64_t offset, int whence)
{
	struct file *real = real_file(f);

	if (whence == SEEK_DATA || whence == SEEK_HOLE)
		return real->ops->seek(real, offset, whence);
	return file_seek_generic(f, offset, whence);
}

static int regular_map(struct file *f, const struct map_request *request, struct map_grant *ret)
{
	struct file *real = real_file(f);

	if (request->shared && (ret->max_prot & PROT_WRITE))
		TRY(prepare_for_stores(overlay_node(f->inode)));
	return real->ops->map(real, request, ret);
}

/* A file that began in the lower layer cannot write, and its mappings may be of either layer. */
static void regular_map_count(struct file *f, int change, bool may_write)
{
	struct file *real = real_file(f);

	if (!f->data && real->ops->map_count)
		real->ops->map_count(real, change, may_write);
}

static int regular_allocate(struct file *f, int mode, int64_t offset, int64_t len)
{
	struct overlay_node *n = overlay_node(f->inode);

	HOLD(&n->copying);
	if (n->reserved && (mode & FALLOC_FL_PUNCH_HOLE))
		return -EOPNOTSUPP;
	if (!(mode & FALLOC_FL_KEEP_SIZE))
		TRY(prepare_to_reach(n, offset));
	return (int)resized(n, n->data->ops->allocate(n->data, mode, offset, len));
}

int overlay_sync(struct file *f, bool data_only)
{
	return 0;
}

static void regular_release(struct file *f)
{
	if (f->data)
		file_put(f->data);
}

static const struct file_ops regular_ops = {
	.read = regular_read,
	.write = regular_write,
	.seek = regular_seek,
	.map = regular_map,
	.map_count = regular_map_count,
	.sync = overlay_sync,
	.allocate = regular_allocate,
	.release = regular_release,
	.object = &opened_file_object,
};

int overlay_open_regular(struct file *f)
{
	struct overlay_node *n = overlay_node(f->inode);
	struct file *lower = NULL;

	if (f->writable && !n->data) {
		TRY(overlay_copy_up(f->path.dentry));
		TRY(overlay_own_data(n, f->flags & O_TRUNC ? 0 : INT64_MAX));
	}
	if (!n->data)
		TRY(overlay_open_lower(n, &lower));
	f->ops = &regular_ops;
	f->data = lower;
	return 0;
}

#include "sentry/fs/eventfd.h"

#include <inttypes.h>
#include <sys/eventfd.h>

#include "lib/writer.h"
#include "sentry/fs/objects.h"
#include "sentry/sync/heap.h"

/* Only eventfd_signal() takes the count beyond this, which poll reports as an error. */
#define COUNT_MAX (UINT64_MAX - 1)

struct eventfd {
	uint64_t count;
	bool semaphore;
	struct waitq waitq;
};

static ssize_t read_count(struct file *f, struct io *dst)
{
	struct eventfd *e = f->data;
	uint64_t taken = e->semaphore ? 1 : e->count;

	if (dst->left < sizeof(taken))
		return dst->beyond ? -EFAULT : -EINVAL;
	if (!e->count)
		return -EAGAIN;
	e->count -= taken;
	waitq_wake(&e->waitq, POLL_WRITABLE);
	return io_put(dst, &taken, sizeof(taken));
}

static ssize_t write_count(struct file *f, struct io *src)
{
	struct eventfd *e = f->data;
	uint64_t added;

	if (src->left != sizeof(added))
		return -EINVAL;
	memcpy(&added, src->at, sizeof(added));
	if (added > COUNT_MAX)
		return -EINVAL;
	if (e->count > COUNT_MAX - added)
		return -EAGAIN;
	e->count += added;
	waitq_wake(&e->waitq, POLL_READABLE);
	return io_advance(src, sizeof(added));
}

static uint32_t eventfd_poll(struct file *f, uint32_t wanted)
{
	const struct eventfd *e = f->data;

	return (e->count ? POLLIN : 0) | (e->count < COUNT_MAX ? POLLOUT : 0) |
	       (e->count > COUNT_MAX ? POLLERR : 0);
}

static void eventfd_fdinfo(struct file *f, struct writer *out)
{
	const struct eventfd *e = f->data;

	writer_printf(out, "eventfd-count: %16" PRIx64 "\neventfd-semaphore: %d\n", e->count,
		      e->semaphore);
}

static void eventfd_release(struct file *f)
{
	heap_free(f->data);
}

static const struct file_ops eventfd_ops = {
	.read = read_count,
	.write = write_count,
	.poll = eventfd_poll,
	.seek = file_seek_nowhere,
	.fdinfo = eventfd_fdinfo,
	.release = eventfd_release,
	.empty_io = true,
	.no_pread = true,
	.object = &eventfd_object,
};

int eventfd_open(uint32_t count, unsigned flags, struct file **ret)
{
	SCOPED(heap) struct eventfd *e = NEW(struct eventfd);

	if (!e)
		return -ENOMEM;
	*e = (struct eventfd){ .count = count, .semaphore = flags & EFD_SEMAPHORE };
	TRY(file_anonymous("[eventfd]", &eventfd_ops, e, O_RDWR | (flags & EFD_NONBLOCK), ret));
	(*ret)->waitq = &MOVE(e)->waitq;
	return 0;
}

bool file_is_eventfd(const struct file *f)
{
	return f->ops == &eventfd_ops;
}

void eventfd_signal(struct file *f)
{
	struct eventfd *e = f->data;

	if (e->count <= COUNT_MAX)
		e->count++;
	waitq_wake(&e->waitq, POLL_READABLE);
}

static const struct field eventfd_fields[] = {
	FIELD(struct eventfd, count),
	FIELD(struct eventfd, semaphore),
	{ 0 },
};

static int eventfd_save(struct saver *s, void *f)
{
	file_save_head(s, f);
	save_fields(s, ((struct file *)f)->data, eventfd_fields);
	return file_save_body(s, f);
}

static int eventfd_load(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_anonymous(l, &eventfd_ops, sizeof(struct eventfd), &f));
	load_fields(l, f->data, eventfd_fields);
	f->waitq = &((struct eventfd *)f->data)->waitq;
	*ret = MOVE(f);
	return 0;
}

OBJECT_TYPE(eventfd_object) = PLAIN_FILE_OBJECT("eventfd", eventfd_save, eventfd_load);

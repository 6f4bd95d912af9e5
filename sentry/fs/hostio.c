#include "sentry/fs/hostio.h"

#include "sentry/fs/gofer/call.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/thread.h"
#include "sentry/sync/wait.h"
#include "sentry/vfs/caller.h"

enum {
	SPARE_FDS = 256, /* for a reply, and for whoever else needs some before the next one */
	RECLAIM_STEP = 64,
};

static _Thread_local struct {
	bool gathers;
	size_t count;
	int *fds; /* a heap block, or NULL */
} closing;

ssize_t hostio_read(int fd, struct io *dst, off_t offset, int flags)
{
	return (ssize_t)io_advance(dst,
				   TRY(UNLOCKED(host_read(fd, dst->at, dst->left, offset, flags))));
}

ssize_t hostio_write(int fd, struct io *src, off_t offset, int flags)
{
	return (ssize_t)io_advance(
		src, TRY(UNLOCKED(host_write(fd, src->at, src->left, offset, flags))));
}

int hostio_prepay(int fd, int64_t offset, int64_t len, int64_t *paid)
{
	struct gofer *payer = caller_payer();

	if (!payer || !len || (offset >= *paid - (int64_t)PAGE_SIZE && len <= *paid - offset))
		return 0;
	SCOPED(call) struct call c = { 0 };

	TRY(call_begin(&c, payer, GOFER_ALLOCATE, 0));
	WRITE(&c.args, (&(struct gofer_range){ offset, len }));
	c.sent_fd = fd;
	int result = call_run(&c);

	*paid = result ? 0 : (int64_t)(ALIGN_UP((uint64_t)(offset + len), PAGE_SIZE) & INT64_MAX);
	return result == -ENOSPC ? 0 : result;
}

static struct abi_timespec time_of(struct timespec ts)
{
	return (struct abi_timespec){ ts.tv_sec, ts.tv_nsec };
}

void hostio_take_stat(struct attr *attr, const struct stat *st)
{
	attr->nlink = (uint32_t)st->st_nlink;
	attr->size = st->st_size;
	attr->blocks = st->st_blocks;
	attr->blksize = (uint32_t)st->st_blksize;
	attr->atime = time_of(st->st_atim);
	attr->mtime = time_of(st->st_mtim);
	attr->ctime = time_of(st->st_ctim);
}

/* It only waits, so it does not count as using a processor. */
static void grow_table(void *size)
{
	sleeper_retire();
	kernel_unlock();
	host_fds_grow_table((size_t)size);
	kernel_lock();
	sleeper_enlist();
}

void hostio_make_room(void)
{
	size_t size = host_fds_plan_table();

	if (size)
		IGNORE(thread_start(grow_table, (void *)size));
	while (host_fds_left() < SPARE_FDS && dentries_reclaim(RECLAIM_STEP))
		continue;
}

static void close_apart(void *fd)
{
	sleeper_retire();
	kernel_unlock();
	host_close((int)(intptr_t)fd);
	kernel_lock();
	sleeper_enlist();
}

void hostio_close_later(int fd)
{
	if (thread_start(close_apart, (void *)(intptr_t)fd) < 0)
		host_close(fd);
}

void hostio_close_soon(int fd)
{
	int *fds =
		closing.gathers ? heap_resize(closing.fds, (closing.count + 1) * sizeof(fd)) : NULL;

	if (!fds)
		return hostio_close_later(fd);
	closing.fds = fds;
	fds[closing.count++] = fd;
}

void hostio_gather_closes(void)
{
	closing.gathers = true;
}

void hostio_finish_closes(void)
{
	closing.gathers = false;
	if (!closing.count)
		return;
	kernel_unlock();
	while (closing.count)
		host_close(closing.fds[--closing.count]);
	kernel_lock();
	heap_free(MOVE(closing.fds));
}

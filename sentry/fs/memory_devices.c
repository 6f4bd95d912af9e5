#include "sentry/fs/memory_devices.h"

#include <linux/random.h>
#include <sys/sysmacros.h>

#include "sentry/host/system.h"
#include "sentry/kernel/copy.h"
#include "sentry/sync/lock.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/objects.h"

enum {
	POOL_BITS = 256 /* what a seeded generator of Linux's always reports */
};

static ssize_t read_nothing(struct file *f, struct io *dst)
{
	return 0;
}

static ssize_t read_zeroes(struct file *f, struct io *dst)
{
	return io_zero(dst, dst->left);
}

static ssize_t read_random(struct file *f, struct io *dst)
{
	kernel_unlock();
	host_random(dst->at, dst->left);
	kernel_lock();
	return io_advance(dst, dst->left);
}

static ssize_t discard(struct file *f, struct io *src)
{
	return io_advance(src, src->left);
}

static ssize_t refuse(struct file *f, struct io *src)
{
	return -ENOSPC;
}

static int map_zeroes(struct file *f, const struct map_request *request, struct map_grant *ret)
{
	ret->anonymous = true;
	return 0;
}

static uint32_t poll_random(struct file *f, uint32_t wanted)
{
	return POLL_READABLE;
}

/* The generator is the host's, which the guest may neither credit nor reseed. */
static long random_ioctl(struct file *f, struct task *t, unsigned request, gptr arg)
{
	const int32_t bits = POOL_BITS;

	switch (request) {
	case RNDGETENTCNT:
		return COPY_OUT(t, arg, &bits);
	case RNDADDTOENTCNT:
	case RNDADDENTROPY:
	case RNDZAPENTCNT:
	case RNDCLEARPOOL:
	case RNDRESEEDCRNG:
		return -EPERM;
	default:
		return -EINVAL;
	}
}

#define MEMORY_OPS(...)                                                                            \
	(&(const struct file_ops){                                                                 \
		.seek = file_seek_nowhere, .object = &opened_file_object, __VA_ARGS__ })

static const struct file_ops *const ops_by_minor[] = {
	[NULL_MINOR] = MEMORY_OPS(.read = read_nothing, .write = discard, .discards = true),
	[ZERO_MINOR] = MEMORY_OPS(.read = read_zeroes, .write = discard, .discards = true,
				  .map = map_zeroes),
	[FULL_MINOR] = MEMORY_OPS(.read = read_zeroes, .write = refuse, .empty_io = true),
	[RANDOM_MINOR] = MEMORY_OPS(.read = read_random, .write = discard, .ioctl = random_ioctl,
				    .poll = poll_random),
	[URANDOM_MINOR] = MEMORY_OPS(.read = read_random, .write = discard, .ioctl = random_ioctl),
};

int memory_device_open(struct file *f)
{
	unsigned number = minor(f->inode->attr.rdev);

	if (number >= ARRAY_SIZE(ops_by_minor) || !ops_by_minor[number])
		return -ENXIO;
	f->ops = ops_by_minor[number];
	return 0;
}

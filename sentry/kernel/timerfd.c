#include "sentry/kernel/timerfd.h"

#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include "lib/writer.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/ticker_object.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/objects.h"

#define TFD_IOC_SET_TICKS _IOW('T', 0, uint64_t)

struct timerfd {
	struct ticker ticker;
	uint64_t ticks;
	int flags;
	struct waitq waitq;
};

static void timerfd_expire(struct ticker *k)
{
	struct timerfd *timer = CONTAINER_OF(k, struct timerfd, ticker);

	timer->ticks++;
	waitq_wake(&timer->waitq, POLL_READABLE);
}

static void count_ticks(struct timerfd *timer)
{
	ticker_catch_up(&timer->ticker);
	timer->ticks += ticker_continue(&timer->ticker, 0);
}

static ssize_t timerfd_read(struct file *f, struct io *dst)
{
	struct timerfd *timer = f->data;
	uint64_t ticks;

	if (dst->left < sizeof(ticks))
		return -EINVAL;
	count_ticks(timer);
	ticks = timer->ticks;
	timer->ticks = 0;
	return ticks ? (ssize_t)io_put(dst, &ticks, sizeof(ticks)) : -EAGAIN;
}

static uint32_t timerfd_poll(struct file *f, uint32_t wanted)
{
	struct timerfd *timer = f->data;

	return timer->ticks ? POLLIN : 0;
}

static long timerfd_ioctl(struct file *f, struct task *t, unsigned request, gptr arg)
{
	struct timerfd *timer = f->data;
	uint64_t ticks;

	if (request != TFD_IOC_SET_TICKS)
		return -ENOTTY;
	TRY(COPY_IN(t, &ticks, arg));
	if (!ticks)
		return -EINVAL;
	timer->ticks = ticks;
	waitq_wake(&timer->waitq, POLL_READABLE);
	return 0;
}

static void timerfd_fdinfo(struct file *f, struct writer *out)
{
	struct timerfd *timer = f->data;
	int clock = timer->ticker.clock.id;
	struct timer_setting setting = ticker_get(&timer->ticker, wall_now(clock));
	struct abi_timespec value = timespec_from_ns(setting.value);
	struct abi_timespec interval = timespec_from_ns(setting.interval);

	writer_printf(out, "clockid: %d\nticks: %lu\nsettime flags: 0%o\n", clock, timer->ticks,
		      timer->flags);
	writer_printf(out, "it_value: (%ld, %ld)\nit_interval: (%ld, %ld)\n", value.sec, value.nsec,
		      interval.sec, interval.nsec);
}

static void timerfd_release(struct file *f)
{
	struct timerfd *timer = f->data;

	ticker_drop(&timer->ticker);
	heap_free(timer);
}

extern const struct object_type timerfd_object;

static const struct file_ops timerfd_ops = {
	.read = timerfd_read,
	.poll = timerfd_poll,
	.seek = file_seek_nowhere,
	.ioctl = timerfd_ioctl,
	.fdinfo = timerfd_fdinfo,
	.release = timerfd_release,
	.empty_io = true,
	.no_pread = true,
	.object = &timerfd_object,
};

int timerfd_open(int clock, unsigned flags, struct file **ret)
{
	SCOPED(heap) struct timerfd *timer = NEW(struct timerfd);

	if (!timer)
		return -ENOMEM;
	timer->ticker = (struct ticker){ .clock.id = clock, .expire = timerfd_expire };
	TRY(file_anonymous("[timerfd]", &timerfd_ops, timer, O_RDWR | flags, ret));
	(*ret)->waitq = &MOVE(timer)->waitq;
	return 0;
}

int timerfd_exchange(struct file *f, const struct timer_setting *setting, int flags,
		     struct timer_setting *old)
{
	struct timerfd *timer = f->data;

	if (f->ops != &timerfd_ops)
		return -EINVAL;

	int64_t now = wall_now(timer->ticker.clock.id);

	if (!setting)
		count_ticks(timer);
	*old = ticker_get(&timer->ticker, now);
	if (!setting)
		return 0;
	timer->ticks = 0;
	timer->flags = flags;
	TRY(ticker_set(&timer->ticker, now, *setting, flags & TFD_TIMER_ABSTIME));
	ticker_catch_up(&timer->ticker);
	return 0;
}

static const struct field timerfd_fields[] = {
	FIELD(struct timerfd, ticks),
	FIELD(struct timerfd, flags),
	{ 0 },
};

static int timerfd_save(struct saver *s, void *f)
{
	const struct timerfd *timer = ((struct file *)f)->data;

	file_save_head(s, f);
	save_fields(s, timer, timerfd_fields);
	save_ticker(s, &timer->ticker);
	return file_save_body(s, f);
}

static int timerfd_load(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_anonymous(l, &timerfd_ops, sizeof(struct timerfd), &f));
	struct timerfd *timer = f->data;

	f->waitq = &timer->waitq;
	load_fields(l, timer, timerfd_fields);
	timer->ticker.expire = timerfd_expire;
	TRY(load_ticker(l, &timer->ticker));
	TRY(load_require(l, !timer->ticker.clock.pid, "it counts processor time"));
	/* It may expire before its watches are back, or may have while they were saved. */
	f->renewed = timer->ticks || timer->ticker.expiry;
	*ret = MOVE(f);
	return 0;
}

OBJECT_TYPE(timerfd_object) = PLAIN_FILE_OBJECT("timerfd", timerfd_save, timerfd_load);

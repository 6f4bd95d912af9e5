/* epoll and eventfd. */
#include "sentry/fs/epoll.h"

#include <sys/eventfd.h>
#include <sys/mman.h>

#include "sentry/fs/eventfd.h"
#include "sentry/mm/mm.h"
#include "sentry/sync/heap.h"
#include "syscalls/path.h"
#include "syscalls/timeout.h"

#define EVENT_SIZE sizeof(struct abi_epoll_event)

static int create_epoll(struct task *t, unsigned flags)
{
	SCOPED(file) struct file *f = NULL;

	if (flags & ~EPOLL_CLOEXEC)
		return -EINVAL;
	TRY(epoll_open(&f));
	return file_out(t, f, flags & EPOLL_CLOEXEC);
}

SYSCALL(epoll_create)
{
	return ARG_INT(0) > 0 ? create_epoll(t, 0) : -EINVAL;
}

SYSCALL(epoll_create1)
{
	return create_epoll(t, ARG_UINT(0));
}

SYSCALL(epoll_ctl)
{
	struct abi_epoll_event event = { 0 };

	if (ARG_INT(1) != EPOLL_CTL_DEL)
		TRY(COPY_IN(t, &event, ARG_PTR(3)));
	FILE_ARG(instance, ARG_INT(0));
	FILE_ARG(f, ARG_INT(2));
	return epoll_control(instance, ARG_INT(1), f, ARG_INT(2), event);
}

/* Takes only the events that there is memory mapped for, since an edge is reported once. */
static int events_out(struct task *t, struct epoll *ep, gptr dst, size_t room)
{
	room = mm_accessible(t->mm, dst, room * EVENT_SIZE, PROT_WRITE) / EVENT_SIZE;
	if (!room)
		return -EFAULT;
	SCOPED(heap) struct abi_epoll_event *events = heap_buffer(room * EVENT_SIZE);

	if (!events)
		return -ENOMEM;
	size_t count = epoll_collect(ep, events, room);

	TRY(copy_out(t, dst, events, count * EVENT_SIZE));
	return (int)count;
}

/* Returns how many events there may be, or 0 at the deadline. */
static long await_events(struct task *t, struct file *instance, int64_t deadline)
{
	SCOPED(waiter) struct waiter w = { 0 };
	size_t ready;
	int slept = deadline ? 0 : -ETIMEDOUT;

	waiter_subscribe(&w, instance->waitq, POLLIN);
	while (!(ready = epoll_refresh(epoll_of(instance))) && !slept)
		slept = sleep_interruptible(deadline);
	return ready || slept == -ETIMEDOUT ? (long)ready : interrupted_for_good(t);
}

static int wait_epoll(struct task *t, const struct sys_args *args, int64_t timeout)
{
	int room = ARG_INT(2);
	struct grange range;

	FILE_ARG(instance, ARG_INT(0));
	if (room <= 0 || (size_t)room > INT_MAX / EVENT_SIZE)
		return -EINVAL;
	TRY(grange_of(ARG_PTR(1), room, EVENT_SIZE, &range));
	if (!epoll_of(instance))
		return -EINVAL;
	long ready = TRY(await_events(t, instance, timeout_deadline(t, timeout)));

	return ready ? events_out(t, epoll_of(instance), ARG_PTR(1), MIN(ready, room)) : 0;
}

SYSCALL(epoll_wait)
{
	return wait_epoll(t, args, timeout_from_ms(ARG_INT(3)));
}

SYSCALL(epoll_pwait)
{
	TRY(signal_mask_for_call(t, ARG_PTR(4), ARG_ULONG(5)));
	return wait_epoll(t, args, timeout_from_ms(ARG_INT(3)));
}

SYSCALL(epoll_pwait2)
{
	int64_t timeout;

	TRY(timeout_in(t, ARG_PTR(3), &timeout));
	TRY(signal_mask_for_call(t, ARG_PTR(4), ARG_ULONG(5)));
	return wait_epoll(t, args, timeout);
}

static int create_eventfd(struct task *t, uint32_t count, unsigned flags)
{
	SCOPED(file) struct file *f = NULL;

	if (flags & ~(EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE))
		return -EINVAL;
	TRY(eventfd_open(count, flags & ~EFD_CLOEXEC, &f));
	return file_out(t, f, flags & EFD_CLOEXEC);
}

SYSCALL(eventfd)
{
	return create_eventfd(t, ARG_UINT(0), 0);
}

SYSCALL(eventfd2)
{
	return create_eventfd(t, ARG_UINT(0), ARG_UINT(1));
}

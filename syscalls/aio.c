/* Linux AIO. */
#include "sentry/fs/aio.h"

#include <linux/aio_abi.h>
#include <linux/ioprio.h>

#include "sentry/abi/poll.h"
#include "sentry/fs/eventfd.h"
#include "sentry/kernel/memory.h"
#include "syscalls/path.h"
#include "syscalls/read_write.h"
#include "syscalls/timeout.h"

#define EVENT_SIZE sizeof(struct abi_io_event)
#define EVENTS_LIMIT (MIB(256) / EVENT_SIZE / 2) /* more is not too many, but nonsense */

enum {
	BATCH = 64
};

#define CONTEXT_ARG(variable)                                                                      \
	SCOPED(aio) struct aio *variable = NULL;                                                   \
	TRY(aio_find(t->mm, ARG_ULONG(0), &variable))

static long map_ring(struct task *t, struct aio *aio)
{
	struct mmap_call call = { .prot = PROT_READ | PROT_WRITE, .flags = MAP_SHARED };

	call.file = aio_ring(aio, &call.length);
	return mm_map(MM_CALLER(t), &call);
}

static int destroy(struct task *t, struct aio *aio, uint64_t id)
{
	size_t size;

	aio_ring(aio, &size);
	aio_end(aio);
	return mm_unmap(MM_CALLER(t), id, size);
}

SYSCALL(io_setup)
{
	SCOPED(aio) struct aio *aio = NULL;
	uint64_t id;

	TRY(COPY_IN(t, &id, ARG_PTR(1)));
	if (id || !ARG_UINT(0) || ARG_UINT(0) > EVENTS_LIMIT)
		return -EINVAL;
	TRY(aio_create(t->mm, ARG_UINT(0), &aio));
	id = TRY(map_ring(t, aio));
	int error = COPY_OUT(t, ARG_PTR(1), &id);

	if (error)
		destroy(t, aio, id);
	return error;
}

SYSCALL(io_destroy)
{
	CONTEXT_ARG(aio);
	return destroy(t, aio, ARG_ULONG(0));
}

static int check_priority(const struct task *t, const struct abi_iocb *iocb)
{
	int class = IOPRIO_PRIO_CLASS(iocb->priority);

	if (!(iocb->flags & IOCB_FLAG_IOPRIO))
		return 0;
	if (class == IOPRIO_CLASS_RT && !cred_capable(t->cred, CAP_SYS_NICE) &&
	    !cred_capable(t->cred, CAP_SYS_ADMIN))
		return -EPERM;
	return class > IOPRIO_CLASS_IDLE ? -EINVAL : 0;
}

static int buffers_in(struct task *t, const struct abi_iocb *iocb, struct guest_io *ret)
{
	if (iocb->command == IOCB_CMD_PREAD || iocb->command == IOCB_CMD_PWRITE)
		return guest_io_single(ret, t, iocb->buffer, iocb->length);
	return guest_io_import(ret, t, iocb->buffer, iocb->length);
}

/* Earlier requests of the same call are done, so one that is interrupted cannot be restarted. */
static int start_transfer(struct task *t, const struct abi_iocb *iocb, struct file *f,
			  enum io_direction direction, struct aio_request **r)
{
	int64_t pos = file_is_positioned(f) ? iocb->offset : IO_FILE_POS;
	SCOPED(guest_io) struct guest_io buffers = { 0 };

	TRY(check_priority(t, iocb));
	TRY(transfer_check(f, direction, pos));
	if (!(direction == READING ? f->ops->read : f->ops->write) || iocb->offset < 0)
		return -EINVAL;
	TRY(buffers_in(t, iocb, &buffers));
	long done = transfer_run(f, direction, &buffers, pos, iocb->rw_flags);

	if (done == -EOPNOTSUPP && iocb->rw_flags)
		return -EOPNOTSUPP;
	aio_complete(MOVE(*r), done == -ERESTARTSYS || done == -ERESTARTNOHAND ? -EINTR : done);
	return 0;
}

static bool has_transfer_fields(const struct abi_iocb *iocb)
{
	return iocb->offset || iocb->length || iocb->rw_flags;
}

static int start_sync(const struct abi_iocb *iocb, struct file *f, struct aio_request **r)
{
	if (iocb->buffer.addr || has_transfer_fields(iocb) || !f->ops->sync)
		return -EINVAL;
	aio_complete(MOVE(*r), file_sync(f, iocb->command == IOCB_CMD_FDSYNC));
	return 0;
}

static int start_poll(const struct abi_iocb *iocb, struct file *f, struct aio_request **r)
{
	uint32_t events = (uint32_t)iocb->buffer.addr;

	if (iocb->buffer.addr > UINT16_MAX || has_transfer_fields(iocb) ||
	    (!f->waitq && !file_poll(f, events)))
		return -EINVAL;
	aio_poll(MOVE(*r), f, events);
	return 0;
}

/* On success, takes the request. */
static int start(struct task *t, const struct abi_iocb *iocb, struct file *f,
		 struct aio_request **r)
{
	switch (iocb->command) {
	case IOCB_CMD_PREAD:
	case IOCB_CMD_PREADV:
		return start_transfer(t, iocb, f, READING, r);
	case IOCB_CMD_PWRITE:
	case IOCB_CMD_PWRITEV:
		return start_transfer(t, iocb, f, WRITING, r);
	case IOCB_CMD_FSYNC:
	case IOCB_CMD_FDSYNC:
		return start_sync(iocb, f, r);
	case IOCB_CMD_POLL:
		return start_poll(iocb, f, r);
	default:
		return -EINVAL;
	}
}

static int attach_eventfd(struct task *t, int fd, struct aio_request *r)
{
	FILE_ARG(f, fd);
	if (!file_is_eventfd(f))
		return -EINVAL;
	aio_request_notify(r, f);
	return 0;
}

static gptr key_of(gptr iocb)
{
	return gptr_add(iocb, offsetof(struct abi_iocb, key));
}

static int submit(struct task *t, struct aio *aio, gptr slot)
{
	SCOPED(aio_request) struct aio_request *r = NULL;
	struct abi_iocb iocb;
	gptr address;

	TRY(COPY_IN(t, &address, slot));
	TRY(COPY_IN(t, &iocb, address));
	if (iocb.reserved || (int64_t)iocb.length < 0)
		return -EINVAL;
	TRY(aio_request_create(aio, address, iocb.data, &r));
	FILE_ARG(f, iocb.fd);
	if (iocb.flags & IOCB_FLAG_RESFD)
		TRY(attach_eventfd(t, iocb.eventfd, r));
	if (iocb.key)
		TRY(COPY_OUT_NOW(t, key_of(address), &(uint32_t){ 0 }));
	return start(t, &iocb, f, &r);
}

SYSCALL(io_submit)
{
	long done = 0;

	if (ARG_LONG(1) < 0)
		return -EINVAL;
	CONTEXT_ARG(aio);
	for (; done < MIN(ARG_LONG(1), AIO_MAX_EVENTS); done++) {
		int error = submit(t, aio, gptr_add(ARG_PTR(2), done * sizeof(gptr)));

		if (error)
			return done ?: error;
	}
	return done;
}

/* As in Linux, the completion comes through the ring, never through the third argument. */
SYSCALL(io_cancel)
{
	uint32_t key;

	TRY(COPY_IN(t, &key, key_of(ARG_PTR(1))));
	if (key)
		return -EINVAL;
	CONTEXT_ARG(aio);
	TRY(aio_cancel(aio, ARG_PTR(1)));
	return -EINPROGRESS;
}

/* Takes only the events that there is memory mapped for. */
static int batch_out(struct task *t, struct aio *aio, gptr dst, size_t room)
{
	struct abi_io_event events[BATCH];

	if (!TRY(aio_completed(aio)) || !room)
		return 0;
	room = mm_accessible(t->mm, dst, MIN(room, BATCH) * EVENT_SIZE, PROT_WRITE) / EVENT_SIZE;
	if (!room)
		return -EFAULT;
	size_t count = aio_take(aio, events, room);

	TRY(copy_out(t, dst, events, count * EVENT_SIZE));
	return (int)count;
}

static long get_events(struct task *t, const struct sys_args *args, int64_t timeout)
{
	long least = ARG_LONG(1), most = ARG_LONG(2), done = 0;
	int64_t deadline = timeout_deadline(t, timeout);
	int result = 0;

	CONTEXT_ARG(aio);
	SCOPED(waiter) struct waiter w = { 0 };

	if (least < 0 || least > most)
		return -EINVAL;
	waiter_subscribe(&w, aio_waitq(aio), POLLIN);
	while (result >= 0) {
		result = batch_out(t, aio, gptr_add(ARG_PTR(3), done * EVENT_SIZE), most - done);
		done += MAX(result, 0);
		if (!result)
			result = done < least ? sleep_interruptible(deadline) : -ETIMEDOUT;
	}
	if (done || result == -ETIMEDOUT)
		return done;
	return result == -ERESTARTSYS ? -ERESTARTNOHAND : result;
}

/* Linux does not check this timeout: one that makes no sense has passed already. */
static int lenient_timeout_in(struct task *t, gptr src, int64_t *ret)
{
	int error = timeout_in(t, src, ret);

	if (error == -EINVAL)
		*ret = 0;
	return error == -EINVAL ? 0 : error;
}

SYSCALL(io_getevents)
{
	int64_t timeout;

	TRY(lenient_timeout_in(t, ARG_PTR(4), &timeout));
	long result = get_events(t, args, timeout);

	return result == -ERESTARTNOHAND ? interrupted_for_good(t) : result;
}

SYSCALL(io_pgetevents)
{
	struct abi_sigset_argument signals = { 0 };
	int64_t timeout;

	TRY(lenient_timeout_in(t, ARG_PTR(4), &timeout));
	if (ARG_ULONG(5))
		TRY(COPY_IN(t, &signals, ARG_PTR(5)));
	TRY(signal_mask_for_call(t, signals.mask, signals.size));
	return get_events(t, args, timeout);
}

/* Linux AIO. */
#include <linux/aio_abi.h>
#include <sys/eventfd.h>
#include <sys/uio.h>

#include "test/syscalls/descriptors.h"

struct ring {
	uint32_t id, slots, head, tail, magic, features[2], header_length;
	struct io_event events[];
};

static aio_context_t make_context(void)
{
	aio_context_t context = 0;

	OK(syscall(SYS_io_setup, 8, &context));
	return context;
}

static struct iocb request(int command, int fd, const void *buffer, size_t len, off_t offset)
{
	return (struct iocb){
		.aio_data = 42,
		.aio_lio_opcode = (uint16_t)command,
		.aio_fildes = fd,
		.aio_buf = (uintptr_t)buffer,
		.aio_nbytes = len,
		.aio_offset = offset,
	};
}

static struct iocb poll_request(int fd)
{
	return (struct iocb){ .aio_lio_opcode = IOCB_CMD_POLL,
			      .aio_fildes = fd,
			      .aio_buf = POLLIN };
}

static long submit(aio_context_t context, struct iocb *iocb)
{
	return syscall(SYS_io_submit, context, 1, &iocb);
}

static struct io_event next_event(aio_context_t context)
{
	struct io_event event;

	CHECK_EQ(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), 1);
	return event;
}

static long result_of(aio_context_t context, struct iocb iocb)
{
	CHECK_EQ(submit(context, &iocb), 1);
	struct io_event event = next_event(context);

	CHECK(event.data == iocb.aio_data && event.obj == (uintptr_t)&iocb);
	return event.res;
}

TEST(setup_and_destroy)
{
	aio_context_t context = make_context(), fresh = 0;

	FAILS(syscall(SYS_io_setup, 8, &context), EINVAL);
	FAILS(syscall(SYS_io_setup, 0, &fresh), EINVAL);
	FAILS(syscall(SYS_io_setup, -1, &fresh), EINVAL);
	FAILS(syscall(SYS_io_setup, 8, BAD_POINTER), EFAULT);
	CHECK_CONTAINS(read_file("/proc/self/maps"), "/[aio] (deleted)");
	EXITS_WITH(0) {
		FAILS(syscall(SYS_io_destroy, context), EINVAL);
	}
	OK(syscall(SYS_io_destroy, context));
	FAILS(syscall(SYS_io_destroy, context), EINVAL);
	FAILS(msync((void *)context, PAGE, MS_ASYNC), ENOMEM);
}

FS_TEST(reads_writes_and_syncs)
{
	aio_context_t context = make_context();
	int fd = create_file("file", "......");
	char got[8] = "";
	struct iovec parts[] = { { got + 2, 2 }, { got, 2 } };

	CHECK_EQ(result_of(context, request(IOCB_CMD_PWRITE, fd, "abcd", 4, 1)), 4);
	CHECK_EQ(result_of(context, request(IOCB_CMD_PREADV, fd, parts, 2, 1)), 4);
	CHECK_STR(got, "cdab");
	CHECK_EQ(result_of(context, request(IOCB_CMD_PWRITEV, fd, parts, 1, 5)), 2);
	CHECK_EQ(result_of(context, request(IOCB_CMD_PREAD, fd, got, sizeof(got), 0)), 7);
	CHECK_STR(got, ".abcdab");
	CHECK_EQ(result_of(context, request(IOCB_CMD_FSYNC, fd, NULL, 0, 0)), 0);
	CHECK_EQ(result_of(context, request(IOCB_CMD_PREAD, fd, BAD_POINTER, 1, 0)), -EFAULT);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 0);
}

TEST(submit_errors)
{
	aio_context_t context = make_context();
	struct iocb good = request(IOCB_CMD_PWRITE, create_file("file", ""), "x", 1, 0), bad = good;

	FAILS(submit(0, &good), EINVAL);
	FAILS(submit(context, BAD_POINTER), EFAULT);
	FAILS(syscall(SYS_io_submit, context, -1L, NULL), EINVAL);
	bad.aio_offset = -1;
	FAILS(submit(context, &bad), EINVAL);
	bad = request(IOCB_CMD_NOOP, 1, NULL, 0, 0);
	FAILS(submit(context, &bad), EINVAL);
	bad = request(IOCB_CMD_PWRITE, OK(open("file", O_RDONLY)), "x", 1, 0);
	FAILS(submit(context, &bad), EBADF);
	CHECK_EQ(syscall(SYS_io_submit, context, 2, (struct iocb *[]){ &good, &bad }), 1);
}

TEST(program_can_use_the_ring)
{
	aio_context_t context = make_context();
	volatile struct ring *ring = (struct ring *)context;
	struct iocb iocb = request(IOCB_CMD_PWRITE, create_file("file", ""), "x", 1, 0);

	CHECK(ring->magic == 0xa10a10a1 && ring->header_length == sizeof(*ring));
	while (submit(context, &iocb) == 1)
		CHECK_EQ(ring->events[ring->tail - 1].res, 1);
	CHECK_EQ(errno, EAGAIN);
	CHECK_GE(ring->tail, 8);
	ring->head = ring->tail;
	CHECK_EQ(result_of(context, iocb), 1);
}

TEST(poll_completes_later_and_signals_an_eventfd)
{
	aio_context_t context = make_context();
	struct ends p = make_pipe(0);
	struct iocb iocb = poll_request(p.in);
	struct io_event event;
	eventfd_t count;

	iocb.aio_flags = IOCB_FLAG_RESFD;
	iocb.aio_resfd = p.out;
	FAILS(submit(context, &iocb), EINVAL);
	iocb.aio_resfd = OK(eventfd(0, 0));
	CHECK_EQ(submit(context, &iocb), 1);
	CHECK_EQ(syscall(SYS_io_getevents, context, 1, 1, &event, &(struct timespec){ 0, 1000 }),
		 0);
	write_text(p.out, "x");
	OK(eventfd_read(iocb.aio_resfd, &count));
	CHECK(next_event(context).res & POLLIN);
}

TEST(cancel)
{
	aio_context_t context = make_context();
	struct iocb iocb = poll_request(make_pipe(0).in);

	FAILS(syscall(SYS_io_cancel, context, &iocb, NULL), EINVAL);
	FAILS(syscall(SYS_io_cancel, context, BAD_POINTER, NULL), EFAULT);
	CHECK_EQ(submit(context, &iocb), 1);
	FAILS(syscall(SYS_io_cancel, context, &iocb, NULL), EINPROGRESS);
	CHECK_EQ(next_event(context).res, 0);
	CHECK_EQ(submit(context, &iocb), 1);
	OK(syscall(SYS_io_destroy, context));
}

TEST(getevents_errors_lose_nothing)
{
	aio_context_t context = make_context();
	struct iocb iocb = poll_request(OK(eventfd(1, 0)));
	struct io_event event;

	CHECK_EQ(submit(context, &iocb), 1);
	FAILS(syscall(SYS_io_getevents, context, 2, 1, &event, NULL), EINVAL);
	FAILS(syscall(SYS_io_getevents, context, 1, 1, BAD_POINTER, NULL), EFAULT);
	CHECK_EQ(next_event(context).res, POLLIN);
}

TEST(stop_ends_getevents)
{
	struct io_event event;
	pid_t child;

	SPAWN(child) {
		FAILS(syscall(SYS_io_getevents, make_context(), 1, 1, &event, NULL), EINTR);
	}
	stop_and_continue(child);
	WAIT_EXIT(child, 0);
}

TEST(pgetevents_swaps_the_mask)
{
	sigset_t none = no_signals();
	const uintptr_t mask[] = { (uintptr_t)&none, 8 };
	struct io_event event;

	raise_blocked(SIGUSR1);
	FAILS(syscall(SYS_io_pgetevents, make_context(), 1, 1, &event, NULL, mask), EINTR);
	CHECK_EQ(signal_counts[SIGUSR1], 1);
	CHECK(is_blocked(SIGUSR1));
}

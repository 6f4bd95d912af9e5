/* Pipes and FIFOs. */
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "test/syscalls/descriptors.h"

enum {
	CAPACITY = 16 * PAGE
};

static char bytes[4 * CAPACITY];

TEST(carries_bytes_in_order)
{
	int fds[2];

	OK(syscall(SYS_pipe, fds));
	write_text(fds[1], "one");
	write_text(fds[1], "two");
	CHECK_EQ(bytes_waiting(fds[0]), 6);
	CHECK_EQ(bytes_waiting(fds[1]), 6);
	CHECK_STR(read_text(fds[0]), "onetwo");
	close(fds[1]);
	CHECK_EQ(read(fds[0], bytes, 1), 0);
}

TEST(ends_have_one_direction_and_no_position)
{
	struct ends p = make_pipe(0);

	FAILS(write(p.in, "x", 1), EBADF);
	FAILS(read(p.out, bytes, 1), EBADF);
	FAILS(lseek(p.in, 0, SEEK_SET), ESPIPE);
	FAILS(pread(p.in, bytes, 1, 0), ESPIPE);
	FAILS(fsync(p.out), EINVAL);
	CHECK_EQ(read(p.in, bytes, 0), 0);
	CHECK_EQ(status_of(p.in).st_mode, S_IFIFO | 0600);
	CHECK_EQ(status_of(p.in).st_ino, status_of(p.out).st_ino);
}

TEST(flags)
{
	struct ends p = make_pipe(O_CLOEXEC | O_NONBLOCK | O_DIRECT);

	CHECK_EQ(fcntl(p.in, F_GETFD), FD_CLOEXEC);
	CHECK_EQ(fcntl(p.in, F_GETFL), O_RDONLY | O_NONBLOCK);
	CHECK_EQ(fcntl(p.out, F_GETFL), O_WRONLY | O_NONBLOCK | O_DIRECT);
	FAILS(pipe2((int[2]){ 0 }, O_APPEND), EINVAL);
}

TEST(failure_leaves_no_descriptor)
{
	FAILS(syscall(SYS_pipe2, BAD_POINTER, 0), EFAULT);
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4, 4 }));
	FAILS(pipe((int[2]){ 0 }), EMFILE);
	CHECK_EQ(dup(0), 3);
}

TEST(holds_sixteen_pages)
{
	struct ends p = make_pipe(O_NONBLOCK);

	FAILS(read(p.in, bytes, 1), EAGAIN);
	CHECK_EQ(write(p.out, bytes, sizeof(bytes)), CAPACITY);
	FAILS(write(p.out, "x", 1), EAGAIN);
	CHECK_EQ(read(p.in, bytes, PAGE - 1), PAGE - 1);
	FAILS(write(p.out, "x", 1), EAGAIN);
	CHECK_EQ(read(p.in, bytes, 1), 1);
	CHECK_EQ(write(p.out, bytes, PAGE + 1), PAGE);
}

TEST(small_writes_are_never_split)
{
	struct ends p = make_pipe(O_NONBLOCK);
	const int size = PAGE / 2 + 1;

	for (int i = 0; i < CAPACITY / PAGE; i++)
		CHECK_EQ(write(p.out, bytes, size), size);
	FAILS(write(p.out, bytes, size), EAGAIN);
	CHECK_EQ(write(p.out, bytes, PAGE - size), PAGE - size);
}

TEST(blocking_write_delivers_everything)
{
	struct ends p = make_pipe(0);
	size_t total = 0;
	char got[1000];
	pid_t child;

	fill_pattern(bytes, sizeof(bytes));
	SPAWN(child) {
		CHECK_EQ(write(p.out, bytes, sizeof(bytes)), sizeof(bytes));
	}
	close(p.out);
	for (ssize_t n; (n = OK(read(p.in, got, sizeof(got)))); total += n)
		CHECK_MEM(got, bytes + total, n);
	CHECK_EQ(total, sizeof(bytes));
	WAIT_EXIT(child, 0);
}

TEST(signal_ends_a_write_with_its_count)
{
	struct ends p = make_pipe(0);

	count_signal(SIGUSR1, SA_RESTART);
	signal_once_asleep(SIGUSR1);
	CHECK_EQ(write(p.out, bytes, sizeof(bytes)), CAPACITY);
}

TEST(write_with_no_reader)
{
	struct ends p = make_pipe(0);

	close(p.in);
	DIES_OF(SIGPIPE) {
		IGNORE(write(p.out, "x", 1));
	}
	count_signal(SIGPIPE, 0);
	CHECK_EQ(write(p.out, "", 0), 0);
	FAILS(write(p.out, "x", 1), EPIPE);
	CHECK_EQ(signal_counts[SIGPIPE], 1);
}

TEST(bad_buffer_loses_nothing)
{
	struct ends p = make_pipe(0);

	FAILS(syscall(SYS_write, p.out, BAD_POINTER, 1), EFAULT);
	write_text(p.out, "kept");
	FAILS(syscall(SYS_read, p.in, BAD_POINTER, 4), EFAULT);
	CHECK_STR(read_text(p.in), "kept");
}

TEST(packets_keep_their_bounds)
{
	struct ends p = make_pipe(O_DIRECT);

	write_text(p.out, "first");
	write_text(p.out, "second");
	CHECK_EQ(write(p.out, bytes, PAGE + 1), PAGE + 1);
	CHECK_EQ(read(p.in, bytes, 2), 2);
	CHECK_STR(read_text(p.in), "second");
	CHECK_EQ(read(p.in, bytes, sizeof(bytes)), PAGE);
	CHECK_EQ(read(p.in, bytes, sizeof(bytes)), 1);
}

TEST(size_can_change)
{
	struct ends p = make_pipe(O_NONBLOCK);

	CHECK_EQ(fcntl(p.in, F_GETPIPE_SZ), CAPACITY);
	CHECK_EQ(fcntl(p.in, F_SETPIPE_SZ, 0), PAGE);
	CHECK_EQ(fcntl(p.out, F_SETPIPE_SZ, 3 * PAGE), 4 * PAGE);
	CHECK_EQ(write(p.out, bytes, sizeof(bytes)), 4 * PAGE);
	FAILS(fcntl(p.out, F_SETPIPE_SZ, PAGE), EBUSY);
	FAILS(fcntl(p.out, F_SETPIPE_SZ, MIB(1) + 1), EPERM);
	FAILS(fcntl(p.out, F_SETPIPE_SZ, GIB(2) + 1), EINVAL);
	FAILS(fcntl(create_file("file", ""), F_GETPIPE_SZ), EBADF);
}

TEST(poll_bits)
{
	struct ends p = make_pipe(0), q = make_pipe(0);

	CHECK_EQ(events_now(p.in), 0);
	CHECK_EQ(events_now(p.out), POLLOUT);
	CHECK_EQ(write(p.out, bytes, CAPACITY), CAPACITY);
	CHECK_EQ(events_now(p.out), 0);
	close(p.out);
	CHECK_EQ(events_now(p.in), POLLIN | POLLHUP);
	close(q.in);
	CHECK_EQ(events_now(q.out), POLLOUT | POLLERR);
}

TEST(reopens_through_proc)
{
	struct ends p = make_pipe(0);
	char link[64] = "";

	OK(readlink(format("/proc/self/fd/%d", p.in), link, sizeof(link) - 1));
	CHECK_STR(link, format("pipe:[%lu]", status_of(p.in).st_ino));
	close(p.out);
	OK(open(format("/proc/self/fd/%d", p.in), O_RDONLY));
	write_text(OK(open(format("/dev/fd/%d", p.in), O_WRONLY)), "again");
	CHECK_STR(read_text(p.in), "again");
}

FS_TEST(fifo_open_without_blocking)
{
	OK(mkfifo("fifo", 0600));
	FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
	int in = OK(open("fifo", O_RDONLY | O_NONBLOCK));

	CHECK_EQ(events_now(in), 0);
	CHECK_EQ(read(in, bytes, 1), 0);
	close(OK(open("fifo", O_WRONLY | O_NONBLOCK)));
	CHECK_EQ(events_now(in), POLLHUP);
}

FS_TEST(fifo_open_waits_for_a_peer)
{
	pid_t child;

	OK(mkfifo("fifo", 0600));
	SPAWN(child) {
		CHECK_STR(read_text(OK(open("fifo", O_RDONLY))), "hello");
	}
	wait_for_state(child, 'S');
	int out = OK(open("fifo", O_WRONLY));

	write_text(out, "hello");
	close(out);
	WAIT_EXIT(child, 0);
}

TEST(fifo_open_is_interrupted)
{
	OK(mkfifo("fifo", 0600));
	count_signal(SIGUSR1, 0);
	signal_once_asleep(SIGUSR1);
	FAILS(open("fifo", O_RDONLY), EINTR);
	FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
}

TEST(fifo_forgets_its_bytes_when_closed)
{
	OK(mkfifo("fifo", 0600));
	int fd = OK(open("fifo", O_RDWR));

	write_text(fd, "lost");
	close(fd);
	CHECK_EQ(bytes_waiting(OK(open("fifo", O_RDWR))), 0);
}

static void make_quick_calls(int fd)
{
	for (int i = 0; i < 2000; i++)
		OK(fcntl(fd, F_GETFD));
}

/* A wake-up that comes in a burst of calls may be kept back, but not until the writer blocks. */
TEST(a_reader_wakes_whatever_the_writer_does_next)
{
	struct ends p = make_pipe(0);
	_Atomic int *taken = map_shared(sizeof(*taken));
	pid_t reader;

	SPAWN(reader) {
		close(p.out);
		while (OK(read(p.in, bytes, 1)))
			++*taken;
	}
	for (int round = 0; round < 4; round++) {
		wait_for_state(reader, 'S');
		make_quick_calls(p.out);
		write_text(p.out, "x");
		while (*taken == round) {
			if (round % 2)
				OK(fcntl(p.out, F_GETFD));
		}
	}
	close(p.out);
	WAIT_EXIT(reader, 0);
}

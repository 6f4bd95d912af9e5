/* poll, ppoll, select and pselect6. */
#include <sys/resource.h>
#include <sys/select.h>

#include "test/syscalls/descriptors.h"

enum {
	SIGSET_SIZE = 8,
	LONG_WAIT = 1000, /* seconds */
};

TEST(poll_reports_each_entry)
{
	struct ends p = make_pipe(0), closed = make_pipe(0);
	struct pollfd fds[] = {
		{ p.in, POLLIN, -1 },
		{ p.out, POLLIN | POLLOUT | POLLWRNORM },
		{ -1, POLLIN, -1 },
		{ BAD_FD, 0 },
		{ closed.in, 0 },
		{ create_file("file", ""), POLLIN | POLLPRI },
		{ OK(open(".", O_PATH)), POLLIN },
	};
	const short expected[] = {
		0, POLLOUT | POLLWRNORM, 0, POLLNVAL, POLLHUP, POLLIN, POLLNVAL
	};

	close(closed.out);
	CHECK_EQ(syscall(SYS_poll, fds, ARRAY_SIZE(fds), -1), 5);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		CHECK_EQ(fds[i].revents, expected[i]);
	CHECK_EQ(fds[4].events, 0);
}

TEST(poll_waits)
{
	struct ends p = make_pipe(0);
	struct pollfd fd = { p.in, POLLIN };
	int64_t start = now_ns(CLOCK_MONOTONIC);

	CHECK_EQ(poll(&fd, 1, 10), 0);
	CHECK_GE(now_ns(CLOCK_MONOTONIC) - start, 10000000);
	CHECK_EQ(poll(NULL, 0, 1), 0);
	ONCE_ASLEEP
	{
		write_text(p.out, "x");
	}
	CHECK_EQ(poll(&fd, 1, -1), 1);
}

TEST(poll_is_not_restarted_after_a_handler)
{
	count_signal(SIGUSR1, SA_RESTART);
	signal_once_asleep(SIGUSR1);
	FAILS(poll(NULL, 0, -1), EINTR);
}

TEST(poll_goes_on_after_a_stop)
{
	struct ends p = make_pipe(0);
	pid_t child;

	SPAWN(child) {
		CHECK_EQ(poll(&(struct pollfd){ p.in, POLLIN }, 1, LONG_WAIT * 1000), 1);
	}
	stop_and_continue(child);
	wait_for_state(child, 'S');
	write_text(p.out, "x");
	WAIT_EXIT(child, 0);
}

TEST(poll_errors)
{
	struct pollfd fds[9] = { 0 };

	FAILS(syscall(SYS_poll, BAD_POINTER, 1, 0), EFAULT);
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 8, 8 }));
	FAILS(poll(fds, ARRAY_SIZE(fds), 0), EINVAL);
}

TEST(ppoll_reports_the_time_left)
{
	struct pollfd fd = { make_pipe(0).out, POLLOUT };
	struct timespec timeout = { LONG_WAIT };

	CHECK_EQ(syscall(SYS_ppoll, &fd, 1, &timeout, NULL, 0), 1);
	CHECK(timeout.tv_sec > LONG_WAIT / 2 && timeout.tv_sec < LONG_WAIT);
	timeout = (struct timespec){ 0, 1000 };
	CHECK_EQ(syscall(SYS_ppoll, NULL, 0, &timeout, NULL, 0), 0);
	CHECK_EQ(timeout.tv_nsec, 0);
}

TEST(ppoll_swaps_the_mask)
{
	struct pollfd fd = { make_pipe(0).out, POLLOUT };
	sigset_t none = no_signals();

	raise_blocked(SIGUSR1);
	CHECK_EQ(ppoll(&fd, 1, NULL, &none), 1);
	CHECK_EQ(signal_counts[SIGUSR1], 0);
	FAILS(ppoll(NULL, 0, &(struct timespec){ 0 }, &none), EINTR);
	CHECK_EQ(signal_counts[SIGUSR1], 1);
	CHECK(is_blocked(SIGUSR1));
}

TEST(ppoll_errors)
{
	sigset_t none = no_signals();

	FAILS(syscall(SYS_ppoll, NULL, 0, &(struct timespec){ -1 }, NULL, 0), EINVAL);
	FAILS(syscall(SYS_ppoll, NULL, 0, BAD_POINTER, NULL, 0), EFAULT);
	FAILS(syscall(SYS_ppoll, NULL, 0, NULL, &none, SIGSET_SIZE - 1), EINVAL);
	FAILS(syscall(SYS_ppoll, NULL, 0, NULL, BAD_POINTER, SIGSET_SIZE), EFAULT);
}

static fd_set set_of(int a, int b)
{
	fd_set set;

	FD_ZERO(&set);
	FD_SET(a, &set);
	FD_SET(b, &set);
	return set;
}

TEST(select_counts_bits)
{
	int idle = make_pipe(0).in, file = OK(dup2(create_file("file", ""), 200));
	fd_set in = set_of(idle, file), out = in, exceptional = in;
	const fd_set only_file = set_of(file, file);

	CHECK_EQ(syscall(SYS_select, file + 1, &in, &out, &exceptional, NULL), 2);
	CHECK_MEM(&in, &only_file, sizeof(in));
	CHECK_MEM(&out, &only_file, sizeof(out));
	CHECK(!FD_ISSET(file, &exceptional));
}

TEST(select_takes_a_hangup_as_readable_only)
{
	struct ends p = make_pipe(0);
	fd_set in = set_of(p.in, p.in), out = in;

	close(p.out);
	CHECK_EQ(select(p.in + 1, NULL, &out, NULL, &(struct timeval){ 0, 1000 }), 0);
	CHECK(!FD_ISSET(p.in, &out));
	CHECK_EQ(select(p.in + 1, &in, NULL, NULL, NULL), 1);
}

TEST(select_waits_and_reports_the_time_left)
{
	struct ends p = make_pipe(0);
	fd_set in = set_of(p.in, p.in);
	struct timeval timeout = { 0, LONG_WAIT * 1000000L };

	ONCE_ASLEEP
	{
		write_text(p.out, "x");
	}
	CHECK_EQ(syscall(SYS_select, p.in + 1, &in, NULL, NULL, &timeout), 1);
	CHECK(timeout.tv_sec > LONG_WAIT / 2 && timeout.tv_sec < LONG_WAIT);
}

TEST(select_errors)
{
	fd_set closed = set_of(0, 40);

	FAILS(syscall(SYS_select, -1, NULL, NULL, NULL, NULL), EINVAL);
	FAILS(syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){ 0, -1 }), EINVAL);
	FAILS(syscall(SYS_select, 1, BAD_POINTER, NULL, NULL, NULL), EFAULT);
	FAILS(syscall(SYS_select, 41, &closed, NULL, NULL, NULL), EBADF);
	CHECK(FD_ISSET(40, &closed));
}

TEST(pselect_swaps_the_mask)
{
	sigset_t none = no_signals();

	raise_blocked(SIGUSR1);
	CHECK_EQ(pselect(0, NULL, NULL, NULL, &(struct timespec){ 0, 1000 }, NULL), 0);
	FAILS(pselect(0, NULL, NULL, NULL, NULL, &none), EINTR);
	CHECK_EQ(signal_counts[SIGUSR1], 1);
	CHECK(is_blocked(SIGUSR1));
	FAILS(syscall(SYS_pselect6, 0, NULL, NULL, NULL, NULL, BAD_POINTER), EFAULT);
}

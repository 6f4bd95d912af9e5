/* epoll and eventfd. */
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "test/syscalls/descriptors.h"

static int control(int ep, int operation, int fd, uint32_t events)
{
	return epoll_ctl(ep, operation, fd, &(struct epoll_event){ events, { .fd = fd } });
}

static int watching(int fd, uint32_t events)
{
	int ep = OK(epoll_create1(0));

	OK(control(ep, EPOLL_CTL_ADD, fd, events));
	return ep;
}

/* The next event, or one with no bits. */
static struct epoll_event next_event(int ep)
{
	struct epoll_event event = { 0 };

	OK(syscall(SYS_epoll_wait, ep, &event, 1, 0));
	return event;
}

TEST(create)
{
	CHECK_EQ(fcntl(OK(syscall(SYS_epoll_create, 1)), F_GETFD), 0);
	CHECK_EQ(fcntl(OK(epoll_create1(EPOLL_CLOEXEC)), F_GETFD), FD_CLOEXEC);
	FAILS(syscall(SYS_epoll_create, 0), EINVAL);
	FAILS(epoll_create1(1), EINVAL);
}

TEST(control_errors)
{
	struct ends p = make_pipe(0);
	int ep = watching(p.in, EPOLLIN);

	FAILS(control(ep, EPOLL_CTL_ADD, p.in, EPOLLIN), EEXIST);
	FAILS(control(ep, EPOLL_CTL_MOD, p.out, EPOLLIN), ENOENT);
	FAILS(control(ep, EPOLL_CTL_DEL, p.out, 0), ENOENT);
	FAILS(control(ep, EPOLL_CTL_ADD, ep, EPOLLIN), EINVAL);
	FAILS(control(p.out, EPOLL_CTL_ADD, p.in, EPOLLIN), EINVAL);
	FAILS(control(ep, 99, p.in, EPOLLIN), EINVAL);
	FAILS(control(ep, EPOLL_CTL_ADD, BAD_FD, EPOLLIN), EBADF);
	FAILS(control(ep, EPOLL_CTL_ADD, create_file("file", ""), EPOLLIN), EPERM);
	FAILS(control(ep, EPOLL_CTL_ADD, OK(open("/dev/null", O_RDONLY)), EPOLLIN), EPERM);
	FAILS(epoll_ctl(ep, EPOLL_CTL_ADD, p.out, NULL), EFAULT);
	OK(epoll_ctl(ep, EPOLL_CTL_DEL, p.in, NULL));
}

TEST(wait_errors_lose_no_edge)
{
	int fd = OK(eventfd(1, 0)), ep = watching(fd, EPOLLIN | EPOLLET);
	struct epoll_event event;

	FAILS(syscall(SYS_epoll_wait, ep, &event, 0, 0), EINVAL);
	FAILS(epoll_wait(fd, &event, 1, 0), EINVAL);
	FAILS(epoll_wait(BAD_FD, &event, 1, 0), EBADF);
	FAILS(syscall(SYS_epoll_wait, ep, BAD_POINTER, 1, 0), EFAULT);
	CHECK_EQ(next_event(ep).events, EPOLLIN);
}

TEST(levels_take_turns)
{
	int a = OK(eventfd(1, 0)), b = OK(eventfd(1, 0)), ep = watching(a, EPOLLIN);

	OK(control(ep, EPOLL_CTL_ADD, b, EPOLLIN));
	CHECK_EQ(next_event(ep).data.fd, a);
	CHECK_EQ(next_event(ep).data.fd, b);
	CHECK_EQ(next_event(ep).data.fd, a);
	OK(eventfd_read(b, &(eventfd_t){ 0 }));
	CHECK_EQ(next_event(ep).data.fd, a);
}

TEST(edge_fires_for_each_write)
{
	struct ends p = make_pipe(0);
	int ep = watching(p.in, EPOLLIN | EPOLLET);

	for (int i = 0; i < 2; i++) {
		write_text(p.out, "x");
		CHECK_EQ(next_event(ep).events, EPOLLIN);
		CHECK_EQ(next_event(ep).events, 0);
	}
	close(p.out);
	CHECK_EQ(next_event(ep).events, EPOLLIN | EPOLLHUP);
}

TEST(oneshot_sleeps_until_modified)
{
	struct ends p = make_pipe(0);
	int ep = watching(p.in, EPOLLIN | EPOLLONESHOT);

	write_text(p.out, "x");
	CHECK_EQ(next_event(ep).events, EPOLLIN);
	close(p.out);
	CHECK_EQ(next_event(ep).events, 0);
	OK(control(ep, EPOLL_CTL_MOD, p.in, 0));
	CHECK_EQ(next_event(ep).events, EPOLLHUP);
}

TEST(watch_lasts_as_long_as_the_file)
{
	int fd = OK(eventfd(1, 0)), copy = OK(dup(fd)), ep = watching(fd, EPOLLIN);

	close(fd);
	CHECK_EQ(next_event(ep).data.fd, fd);
	close(copy);
	CHECK_EQ(next_event(ep).events, 0);
}

TEST(reports_many_at_once)
{
	static struct epoll_event events[800];
	int ep = OK(epoll_create1(0));

	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		OK(control(ep, EPOLL_CTL_ADD, OK(eventfd(i % 2, 0)), EPOLLIN));
	CHECK_EQ(epoll_wait(ep, events, ARRAY_SIZE(events), -1), ARRAY_SIZE(events) / 2);
}

TEST(nests_five_deep_without_loops)
{
	int fd = OK(eventfd(0, 0)), innermost = watching(fd, EPOLLIN), ep = innermost;
	struct epoll_event event;

	for (int i = 1; i < 5; i++)
		ep = watching(ep, EPOLLIN);
	FAILS(control(OK(epoll_create1(0)), EPOLL_CTL_ADD, ep, EPOLLIN), ELOOP);
	FAILS(control(innermost, EPOLL_CTL_ADD, ep, EPOLLIN), ELOOP);
	CHECK_EQ(events_now(ep), 0);
	ONCE_ASLEEP
	{
		OK(eventfd_write(fd, 1));
	}
	CHECK_EQ(epoll_wait(ep, &event, 1, -1), 1);
	CHECK_EQ(events_now(ep), POLLIN);
}

TEST(exclusive_rules)
{
	struct ends p = make_pipe(0);
	int ep = watching(p.in, EPOLLIN | EPOLLEXCLUSIVE);

	FAILS(control(ep, EPOLL_CTL_MOD, p.in, EPOLLIN), EINVAL);
	FAILS(control(ep, EPOLL_CTL_ADD, p.out, EPOLLONESHOT | EPOLLEXCLUSIVE), EINVAL);
	FAILS(control(ep, EPOLL_CTL_ADD, OK(epoll_create1(0)), EPOLLEXCLUSIVE), EINVAL);
}

TEST(exclusive_wakes_one_waiter)
{
	int fd = OK(eventfd(0, 0));
	struct epoll_event event;
	pid_t children[2];

	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		SPAWN(children[i]) {
			CHECK_EQ(epoll_wait(watching(fd, EPOLLIN | EPOLLEXCLUSIVE), &event, 1, -1),
				 1);
		}
		wait_for_state(children[i], 'S');
	}
	OK(eventfd_write(fd, 1));
	pid_t other = children[OK(wait(NULL)) == children[0]];

	wait_for_state(other, 'S');
	OK(eventfd_write(fd, 1));
	WAIT_EXIT(other, 0);
}

TEST(pwait_swaps_the_mask)
{
	int ep = OK(epoll_create1(0));
	sigset_t none = no_signals();
	struct epoll_event event;

	raise_blocked(SIGUSR1);
	CHECK_EQ(epoll_pwait(ep, &event, 1, 0, &none), 0);
	FAILS(epoll_pwait(ep, &event, 1, -1, &none), EINTR);
	OK(raise(SIGUSR1));
	FAILS(epoll_pwait2(ep, &event, 1, NULL, &none), EINTR);
	CHECK_EQ(signal_counts[SIGUSR1], 2);
	CHECK(is_blocked(SIGUSR1));
}

TEST(stop_ends_a_wait)
{
	struct epoll_event event;
	pid_t child;

	SPAWN(child) {
		FAILS(epoll_wait(OK(epoll_create1(0)), &event, 1, -1), EINTR);
	}
	stop_and_continue(child);
	WAIT_EXIT(child, 0);
}

TEST(pwait2_takes_nanoseconds)
{
	int ep = OK(epoll_create1(0));
	int64_t start = now_ns(CLOCK_MONOTONIC);
	struct epoll_event event;

	CHECK_EQ(epoll_pwait2(ep, &event, 1, &(struct timespec){ 0, 1500000 }, NULL), 0);
	CHECK_GE(now_ns(CLOCK_MONOTONIC) - start, 1500000);
	FAILS(epoll_pwait2(ep, &event, 1, &(struct timespec){ 0, -1 }, NULL), EINVAL);
}

TEST(fdinfo_lists_watches)
{
	int fd = OK(eventfd(0x2a, 0)), ep = watching(fd, EPOLLIN);

	CHECK_CONTAINS(read_file(format("/proc/self/fdinfo/%d", ep)),
		       format("tfd: %8d events:       19 data: %16x ", fd, fd));
	CHECK_CONTAINS(read_file(format("/proc/self/fdinfo/%d", fd)),
		       "eventfd-count:               2a\n");
}

static eventfd_t take(int fd)
{
	eventfd_t count;

	OK(eventfd_read(fd, &count));
	return count;
}

TEST(eventfd_adds_up)
{
	int fd = OK(syscall(SYS_eventfd, 3));

	OK(eventfd_write(fd, 4));
	CHECK_EQ(take(fd), 7);
	ONCE_ASLEEP
	{
		OK(eventfd_write(fd, 9));
	}
	CHECK_EQ(take(fd), 9);
}

TEST(eventfd_as_a_semaphore)
{
	int fd = OK(eventfd(2, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC));

	CHECK_EQ(take(fd), 1);
	CHECK_EQ(take(fd), 1);
	FAILS(eventfd_read(fd, &(eventfd_t){ 0 }), EAGAIN);
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
}

TEST(eventfd_limits)
{
	int fd = OK(eventfd(0, EFD_NONBLOCK));
	char buffer[16] = "";

	FAILS(eventfd(0, 2), EINVAL);
	FAILS(read(fd, buffer, 7), EINVAL);
	FAILS(write(fd, buffer, 7), EINVAL);
	FAILS(write(fd, buffer, 9), EINVAL);
	FAILS(eventfd_write(fd, UINT64_MAX), EINVAL);
	CHECK_EQ(events_now(fd), POLLOUT);
	OK(eventfd_write(fd, UINT64_MAX - 1));
	CHECK_EQ(events_now(fd), POLLIN);
	FAILS(eventfd_write(fd, 1), EAGAIN);
	CHECK_EQ(read(fd, buffer, sizeof(buffer)), 8);
}

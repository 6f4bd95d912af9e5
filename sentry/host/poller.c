#include "sentry/host/poller.h"

#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "sentry/abi/time.h"
#include "sentry/host/insist.h"

static int epoll_fd = -1, alarm_fd = -1, side_fd = -1, inbox_fd = -1;

int host_poller_init(void)
{
	/* Edge-triggered, so that an expiry need not be read. */
	struct epoll_event expiry = { .events = EPOLLIN | EPOLLET, .data.fd = HOST_POLLER_ALARM };

	epoll_fd = (int)TRY(errno_result(epoll_create1(EPOLL_CLOEXEC)));
	alarm_fd = (int)TRY(errno_result(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)));
	side_fd = (int)TRY(errno_result(epoll_create1(EPOLL_CLOEXEC)));
	inbox_fd = (int)TRY(errno_result(epoll_create1(EPOLL_CLOEXEC)));
	TRY(host_poller_control(false, EPOLL_CTL_ADD, side_fd, 0));
	return (int)errno_result(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, alarm_fd, &expiry));
}

/* Only an addition takes anything of the host's. */
static int control(int set, int op, int fd, struct epoll_event *event)
{
	if (op == EPOLL_CTL_ADD)
		return (int)errno_result(epoll_ctl(set, op, fd, event));
	return (int)INSIST("epoll_ctl", epoll_ctl(set, op, fd, event), ENOENT, EBADF);
}

int host_poller_control(bool side, int op, int fd, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.fd = fd };

	return control(side ? side_fd : epoll_fd, op, fd, &event);
}

void host_poller_alarm(int64_t deadline)
{
	struct abi_timespec at = timespec_from_ns(deadline == FOREVER ? 0 : MAX(deadline, 1));
	struct itimerspec setting = { .it_value = { at.sec, at.nsec } };

	INSIST("timerfd_settime", timerfd_settime(alarm_fd, TFD_TIMER_ABSTIME, &setting, NULL));
}

size_t host_poller_wait(struct epoll_event *events, size_t room)
{
	return (size_t)INSIST("epoll_wait", epoll_wait(epoll_fd, events, (int)room, -1));
}

void host_poller_watch_side(void)
{
	struct epoll_event once = { .events = EPOLLIN | EPOLLONESHOT, .data.fd = HOST_POLLER_SIDE };

	INSIST("epoll_ctl", epoll_ctl(epoll_fd, EPOLL_CTL_MOD, side_fd, &once));
}

size_t host_poller_take_side(struct epoll_event *events, size_t room)
{
	return (size_t)INSIST("epoll_wait", epoll_wait(side_fd, events, (int)room, 0));
}

int host_inbox_control(int op, int fd)
{
	return control(inbox_fd, op, fd, &(struct epoll_event){ EPOLLIN });
}

bool host_inbox_is_empty(void)
{
	struct epoll_event event;

	/* The C library's wrapper is a cancellation point, which costs two atomic operations. */
	return syscall(SYS_epoll_wait, inbox_fd, &event, 1, 0) == 0;
}

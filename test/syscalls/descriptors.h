/* What the tests of pipes, terminals and polling share. */
#pragma once

#include <poll.h>
#include <sys/ioctl.h>

#include "test/syscalls/harness.h"

struct ends {
	int in, out;
};

static inline struct ends make_pipe(int flags)
{
	int fds[2];

	OK(pipe2(fds, flags));
	return (struct ends){ fds[0], fds[1] };
}

static inline struct stat status_of(int fd)
{
	struct stat st;

	OK(fstat(fd, &st));
	return st;
}

static inline int ioctl_int(int fd, unsigned long request)
{
	int value = -1;

	OK(ioctl(fd, request, &value));
	return value;
}

static inline int bytes_waiting(int fd)
{
	return ioctl_int(fd, FIONREAD);
}

static inline int events_now(int fd)
{
	struct pollfd p = { fd, POLLIN | POLLOUT | POLLPRI };

	OK(poll(&p, 1, 0));
	return p.revents;
}

/* Bytes that do not repeat from one page to the next. */
static inline void fill_pattern(char *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		bytes[i] = (char)(i % 251);
}

/* Is followed by a block that a child runs once this process is asleep. */
#define ONCE_ASLEEP                                                                                \
	for (bool child_ = !OK(fork()); child_ && (wait_for_state(getppid(), 'S'), true); _exit(0))

static inline void signal_once_asleep(int signal)
{
	ONCE_ASLEEP
	{
		OK(kill(getppid(), signal));
	}
}

static inline void stop_and_continue(pid_t sleeper)
{
	wait_for_state(sleeper, 'S');
	OK(kill(sleeper, SIGSTOP));
	wait_for_state(sleeper, 'T');
	OK(kill(sleeper, SIGCONT));
}

static inline sigset_t no_signals(void)
{
	sigset_t set;

	sigemptyset(&set);
	return set;
}

/* Leaves a counted signal blocked and pending. */
static inline void raise_blocked(int signal)
{
	count_signal(signal, SA_RESTART);
	block_signal(signal);
	OK(raise(signal));
}

static inline bool is_blocked(int signal)
{
	sigset_t set;

	OK(sigprocmask(SIG_BLOCK, NULL, &set));
	return sigismember(&set, signal);
}

/*
 * The failures that sentry/host answers itself, and so are injected below it, at the C library.
 * Each is as Linux could give it, if it can give any. Start-up is left to test/harness/saboteur.py.
 */
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "lib/jail.h"
#include "sentry/host/process.h"
#include "test/faults/faulty.h"

static _Atomic bool confined;

WRAP(int, jail_install_filter, const struct sock_fprog *filter)
{
	confined = true;
	return __real_jail_install_filter(filter);
}

/* A chain is failed once in each `way`, which is an errno or 0. */
static bool strikes(const char *verb, struct chain chain, int way)
{
	if (!confined || !ledger_claim(&chain, way))
		return false;
	report(verb, &chain);
	errno = way;
	return true;
}

#define UPSETS(way) strikes("upsets", CALLERS(), way)
#define FAILS(way) strikes("fails", CALLERS(), way)
#define UNPACK(...) __VA_ARGS__
#define UPSET(name, when, error, parameters, ...)                                                  \
	WRAP(int, name, UNPACK parameters)                                                         \
	{                                                                                          \
		return (when) && UPSETS(error) ? -1 : __real_##name(__VA_ARGS__);                  \
	}

// clang-format off
UPSET(munmap, true, ENOMEM, (void *at, size_t len), at, len)
UPSET(sched_yield, true, EAGAIN, (void))
UPSET(sched_setaffinity, true, EINVAL, (pid_t tid, size_t size, const cpu_set_t *set), tid, size, set)
UPSET(waitid, true, EINTR, (idtype_t type, id_t id, siginfo_t *info, int flags), type, id, info, flags)
UPSET(timerfd_settime, true, ENOMEM, (int fd, int flags, const void *new, void *old), fd, flags, new, old)
UPSET(epoll_ctl, op != EPOLL_CTL_ADD, ENOMEM, (int set, int op, int fd, void *event), set, op, fd, event)
UPSET(ioctl, request == SECCOMP_IOCTL_NOTIF_SEND, EINTR, (int fd, unsigned long request, void *argument), fd, request, argument)
UPSET(accept4, flags == SOCK_CLOEXEC, ENFILE, (int fd, void *peer, void *len, int flags), fd, peer, len, flags)
// clang-format on

WRAP(int, close, int fd)
{
	int result = __real_close(fd);

	return UPSETS(EIO) || UPSETS(EINTR) ? -1 : result;
}

/* The clock of a process, whose id is negative, goes with it. */
WRAP(int, clock_gettime, clockid_t id, struct timespec *ret)
{
	return (id < 0 ? FAILS(EINVAL) : UPSETS(EINTR)) ? -1 : __real_clock_gettime(id, ret);
}

WRAP(int, poll, struct pollfd *fds, nfds_t count, int timeout)
{
	return UPSETS(ENOMEM) || UPSETS(EINTR) ? -1 : __real_poll(fds, count, timeout);
}

WRAP(int, epoll_wait, int set, struct epoll_event *events, int room, int timeout)
{
	if (UPSETS(EINTR))
		return -1;
	return timeout && UPSETS(0) ? 0 : __real_epoll_wait(set, events, room, timeout);
}

WRAP(ssize_t, getrandom, void *buffer, size_t len, unsigned flags)
{
	return UPSETS(EINTR) ? -1 : __real_getrandom(buffer, UPSETS(0) ? 1 : len, flags);
}

/* A guest's read can look like that of a signal, and may then fail. */
WRAP(ssize_t, preadv2, int fd, const struct iovec *to, int count, off_t at, int flags)
{
	bool takes_signal = at == -1 && to->iov_len == sizeof(struct signalfd_siginfo);

	return takes_signal && FAILS(EINTR) ? -1 : __real_preadv2(fd, to, count, at, flags);
}

/* It says that the process is gone, and makes that true. */
WRAP(int, kill, pid_t pid, int signal)
{
	if (!FAILS(ESRCH))
		return __real_kill(pid, signal);
	__real_kill(pid, SIGKILL);
	errno = ESRCH;
	return -1;
}

WRAP(int, tgkill, pid_t pid, pid_t tid, int signal)
{
	if (UPSETS(EAGAIN))
		return -1;
	if (pid <= 0 || !FAILS(ESRCH))
		return __real_tgkill(pid, tid, signal);
	__real_kill(pid, SIGKILL);
	errno = ESRCH;
	return -1;
}

WRAP(long, syscall, long nr, long a, long b, long c, long d, long e, long f)
{
	bool sleeps = nr == SYS_futex && (b & FUTEX_CMD_MASK) != FUTEX_WAKE;

	if ((sleeps || nr == SYS_waitid || nr == SYS_epoll_wait) && UPSETS(EINTR))
		return -1;
	if (nr == SYS_futex && UPSETS(EFAULT))
		return -1;
	return sleeps && UPSETS(0) ? 0 : __real_syscall(nr, a, b, c, d, e, f);
}

/* The vDSO answers this out of the saboteur's sight. Once it is asked for a clock that is none. */
WRAP(int64_t, host_clock, clockid_t id)
{
	const clockid_t unused_id = 10;

	return __real_host_clock(strikes("breaks", (struct chain){ { 1 } }, 0) ? unused_id : id);
}

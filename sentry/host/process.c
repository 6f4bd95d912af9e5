#include "sentry/host/process.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sentry/host/insist.h"
#include "sentry/host/thread.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

void host_kill(pid_t pid, int signal)
{
	BUG_ON(pid <= 0);
	INSIST("kill", kill(pid, signal), ESRCH);
}

/* Whether there is such a thread. A stub may have given us any number for it. */
static bool signal_thread(pid_t pid, pid_t tid, int signal)
{
	return INSIST("tgkill", tgkill(pid, tid, signal), ESRCH, EINVAL) == 0;
}

void host_interrupt(pid_t pid, pid_t tid)
{
	signal_thread(pid, tid, SIGNAL_INTERRUPT);
}

bool host_is_thread_of(pid_t pid, pid_t tid)
{
	return signal_thread(pid, tid, 0);
}

/*
 * waitid() also answers for any thread that we trace. A child that we may not signal is none of
 * ours, but an orphan that another user has left in our pid namespace.
 */
bool host_is_child(pid_t pid)
{
	const int flags = WEXITED | WNOHANG | WNOWAIT;
	siginfo_t info;

	return INSIST("waitid", waitid(P_PID, (id_t)pid, &info, flags), ECHILD, EINVAL) == 0 &&
	       INSIST("tgkill", tgkill(pid, pid, 0), ESRCH, EPERM) == 0;
}

bool host_has_stopped(pid_t pid)
{
	const int flags = WSTOPPED | WNOHANG | WNOWAIT;
	siginfo_t info = { 0 };

	return INSIST("waitid", waitid(P_PID, (id_t)pid, &info, flags), ECHILD) == 0 && info.si_pid;
}

int host_child_signals(void)
{
	struct sigaction deaths_only = { .sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP };
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	TRY(errno_result(sigaction(SIGCHLD, &deaths_only, NULL)));
	return (int)errno_result(signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK));
}

bool host_take_signal(int fd, struct signalfd_siginfo *ret)
{
	struct iovec room = { ret, sizeof(*ret) };

	return INSIST("preadv2", preadv2(fd, &room, 1, -1, 0), EAGAIN) > 0;
}

pid_t host_dead_child(void)
{
	siginfo_t info = { 0 };

	if (INSIST("waitid", waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL),
		   ECHILD) < 0)
		return 0;
	return info.si_code == CLD_TRAPPED ? -EAGAIN : info.si_pid;
}

bool host_has_died(pid_t pid)
{
	const int flags = WEXITED | WNOHANG | WNOWAIT | __WALL;
	siginfo_t info = { 0 };

	return INSIST("waitid", waitid(P_PID, (id_t)pid, &info, flags), ECHILD) == 0 &&
	       info.si_pid && info.si_code != CLD_TRAPPED;
}

void host_reap(pid_t pid, struct rusage *ret)
{
	siginfo_t info;

	*ret = (struct rusage){ 0 };
	INSIST("waitid", syscall(SYS_waitid, P_PID, pid, &info, WEXITED | __WALL, ret), ECHILD);
}

size_t host_memory_read(pid_t pid, void *dst, uint64_t src, size_t len)
{
	struct iovec ours = { dst, len }, theirs = { (void *)src, len };

	return (size_t)MAX(process_vm_readv(pid, &ours, 1, &theirs, 1, 0), 0);
}

size_t host_memory_write(pid_t pid, uint64_t dst, const void *src, size_t len)
{
	struct iovec ours = { (void *)src, len }, theirs = { (void *)dst, len };

	return (size_t)MAX(process_vm_writev(pid, &ours, 1, &theirs, 1, 0), 0);
}

int64_t host_cpu_time(pid_t pid, enum host_cpu_clock which)
{
	return host_clock_if_any((clockid_t)(~(unsigned)pid << 3 | which));
}

/* From Linux 6.6 the two sides of a notification can hand their processor to each other. */
void host_notifications_tune(int listener)
{
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

int host_notification_receive(int listener, struct seccomp_notif *ret)
{
	*ret = (struct seccomp_notif){ 0 };
	return (int)INSIST("ioctl", ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, ret), ENOENT, EINTR);
}

int host_notification_answer(int listener, struct seccomp_notif_resp *answer)
{
	return (int)INSIST("ioctl", ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, answer), ENOENT);
}

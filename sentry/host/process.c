#include "sentry/host/process.h"

#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sentry/host/thread.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

void host_kill(pid_t pid, int signal)
{
	BUG_ON(pid <= 0);
	kill(pid, signal);
}

void host_interrupt(pid_t pid, pid_t tid)
{
	tgkill(pid, tid, SIGNAL_INTERRUPT);
}

bool host_is_thread_of(pid_t pid, pid_t tid)
{
	return tgkill(pid, tid, 0) == 0;
}

/* waitid() also answers for any thread that we trace. */
bool host_is_child(pid_t pid)
{
	siginfo_t info;

	return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	       host_is_thread_of(pid, pid);
}

bool host_has_stopped(pid_t pid)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, (id_t)pid, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid;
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

pid_t host_dead_child(void)
{
	siginfo_t info = { 0 };

	if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
		return 0;
	return info.si_code == CLD_TRAPPED ? -EAGAIN : info.si_pid;
}

void host_reap(pid_t pid, struct rusage *ret)
{
	siginfo_t info;

	*ret = (struct rusage){ 0 };
	syscall(SYS_waitid, P_PID, pid, &info, WEXITED | __WALL, ret);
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
	return host_clock((clockid_t)(~(unsigned)pid << 3 | which));
}

/* From Linux 6.6 the two sides of a notification can hand their processor to each other. */
void host_notifications_tune(int listener)
{
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

int host_notification_receive(int listener, struct seccomp_notif *ret)
{
	*ret = (struct seccomp_notif){ 0 };
	return (int)errno_result(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, ret));
}

int host_notification_answer(int listener, struct seccomp_notif_resp *answer)
{
	return (int)errno_result(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, answer));
}

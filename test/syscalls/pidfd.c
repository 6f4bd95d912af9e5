/* Descriptors for processes, and comparing what processes hold. */
#include <linux/kcmp.h>
#include <linux/sched.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>

#include "test/syscalls/sleeper.h"

struct process_info {
	uint64_t mask, cgroup;
	pid_t pid, process, parent;
	uint32_t ids[8];
	int exit_status;
};

#define GET_UTS_NAMESPACE _IO(0xff, 10)
#define GET_INFO _IOWR(0xff, 11, struct process_info)

enum {
	INFO_EXIT = 8
};

static long kcmp(pid_t other, int type, long ours, long theirs)
{
	return syscall(SYS_kcmp, getpid(), other, type, ours, theirs);
}

TEST(a_pidfd_signals_polls_and_waits)
{
	pid_t child = start_sleeper();
	int fd = OK(pidfd_open(child, 0));
	struct pollfd watch = { fd, POLLIN };
	siginfo_t info;

	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK_CONTAINS(read_file(format("/proc/self/fdinfo/%d", fd)), format("Pid:\t%d\n", child));
	CHECK_EQ(poll(&watch, 1, 0), 0);
	OK(pidfd_send_signal(fd, SIGTERM, NULL, 0));
	CHECK_EQ(poll(&watch, 1, -1), 1);
	OK(waitid(P_PIDFD, fd, &info, WEXITED));
	CHECK(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGTERM);
	FAILS(pidfd_send_signal(fd, 0, NULL, 0), ESRCH);
	FAILS(waitid(P_PIDFD, fd, &info, WEXITED), ECHILD);
}

TEST(bad_arguments_are_refused)
{
	int fd = OK(pidfd_open(start_sleeper(), PIDFD_NONBLOCK)), file = create_file("file", "");
	siginfo_t info = { .si_signo = SIGUSR1, .si_code = SI_USER };

	FAILS(pidfd_open(-1, 0), EINVAL);
	FAILS(pidfd_open(getpid(), 1), EINVAL);
	FAILS(pidfd_open(INT_MAX, 0), ESRCH);
	FAILS(pidfd_send_signal(file, 0, NULL, 0), EBADF);
	FAILS(pidfd_send_signal(fd, SIGUSR2, &info, 0), EINVAL);
	FAILS(pidfd_send_signal(fd, SIGUSR1, &info, 0), EPERM);
	FAILS(pidfd_getfd(fd, BAD_FD, 0), EBADF);
	FAILS(waitid(P_PIDFD, fd, &info, WEXITED), EAGAIN);
}

TEST(a_proc_directory_serves_for_signals)
{
	pid_t child = start_sleeper();

	OK(pidfd_send_signal(OK(open(format("/proc/%d", child), O_RDONLY)), SIGINT, NULL, 0));
	WAIT_SIGNAL(child, SIGINT);
}

TEST(clone_gives_a_pidfd)
{
	int fd = -1;
	siginfo_t info;

	if (!OK(syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, 0, &fd, 0, 0)))
		_exit(2);
	OK(waitid(P_PIDFD, fd, &info, WEXITED));
	CHECK_EQ(info.si_status, 2);
}

TEST(getfd_takes_the_same_open_file)
{
	int file = create_file("file", "text");
	pid_t child = start_sleeper();
	int fd = OK(pidfd_open(child, 0)), taken;

	OK(close(file));
	taken = OK(pidfd_getfd(fd, file, 0));
	CHECK_STR(read_text(taken), "text");
	CHECK_EQ(kcmp(child, KCMP_FILE, taken, file), 0);
	become_user(NOBODY);
	FAILS(pidfd_getfd(fd, file, 0), EPERM);
}

TEST(ioctls_describe_the_process)
{
	pid_t child = start_sleeper();
	int fd = OK(pidfd_open(child, 0));
	struct process_info info = { INFO_EXIT };
	struct stat theirs, ours;

	if (ioctl(fd, GET_INFO, &info) < 0)
		SKIP("the kernel has no PIDFD_GET_INFO");
	CHECK(info.pid == child && info.parent == getpid() && !(info.mask & INFO_EXIT));
	OK(fstat(OK(ioctl(fd, GET_UTS_NAMESPACE, 0)), &theirs));
	OK(stat("/proc/self/ns/uts", &ours));
	CHECK_EQ(theirs.st_ino, ours.st_ino);
	OK(kill(child, SIGKILL));
	WAIT_SIGNAL(child, SIGKILL);
	info.mask = INFO_EXIT;
	if (ioctl(fd, GET_INFO, &info) < 0)
		SKIP("the kernel has no PIDFD_INFO_EXIT");
	CHECK_EQ(info.exit_status, SIGKILL);
}

TEST(kcmp_tells_shared_from_copied)
{
	int ends[2], epoll = OK(epoll_create1(0));
	struct kcmp_epoll_slot slot = { (uint32_t)epoll };
	pid_t child;

	OK(pipe(ends));
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){ EPOLLIN }));
	child = start_sleeper();
	slot.tfd = (uint32_t)ends[0];
	CHECK_EQ(kcmp(getpid(), KCMP_VM, 0, 0), 0);
	CHECK_GT(kcmp(child, KCMP_VM, 0, 0), 0);
	CHECK_GT(kcmp(child, KCMP_FILES, 0, 0), 0);
	CHECK_EQ(kcmp(child, KCMP_FILE, ends[0], ends[1]) +
			 kcmp(child, KCMP_FILE, ends[1], ends[0]),
		 3);
	CHECK_EQ(kcmp(child, KCMP_EPOLL_TFD, ends[0], (long)&slot), 0);
	FAILS(kcmp(child, KCMP_FILE, BAD_FD, 0), EBADF);
	FAILS(kcmp(child, KCMP_TYPES, 0, 0), EINVAL);
	FAILS(kcmp(INT_MAX, KCMP_VM, 0, 0), ESRCH);
}

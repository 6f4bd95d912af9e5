/* fcntl, flock and the requests of ioctl that any file answers. */
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "test/syscalls/files.h"

static int lock(int fd, int command, short type, off_t start, off_t len)
{
	return fcntl(fd, command, &(struct flock){ type, SEEK_SET, start, len });
}

/* The first lock from `start` on that another open of "f" would meet. */
static struct flock obstacle(off_t start)
{
	struct flock found = { F_WRLCK, SEEK_SET, start, 0 };

	OK(fcntl(OK(open("f", O_RDONLY)), F_OFD_GETLK, &found));
	return found;
}

static char *obstacle_text(off_t start)
{
	struct flock found = obstacle(start);

	if (found.l_type == F_UNLCK)
		return "none";
	return format("%s %ld+%ld", found.l_type == F_RDLCK ? "read" : "write", found.l_start,
		      found.l_len);
}

static siginfo_t await_signal(int signal)
{
	sigset_t set;
	siginfo_t info;

	sigemptyset(&set);
	sigaddset(&set, signal);
	OK(sigwaitinfo(&set, &info));
	return info;
}

TEST(status_flags)
{
	int fd = create_file("f", "abc"), on = 1;

	OK(fcntl(fd, F_SETFL, O_APPEND | O_WRONLY | O_SYNC));
	CHECK_EQ(fcntl(OK(dup(fd)), F_GETFL) & (O_ACCMODE | O_APPEND | O_SYNC), O_RDWR | O_APPEND);
	OK(ioctl(fd, FIONBIO, &on));
	CHECK(fcntl(fd, F_GETFL) & O_NONBLOCK);
	OK(ioctl(fd, FIOCLEX));
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	OK(fcntl(fd, F_SETFD, 0));
	CHECK_EQ(fcntl(fd, F_GETFD), 0);
	OK(ioctl(fd, FIONREAD, &on));
	CHECK_EQ(on, 3);
	FAILS(ioctl(fd, TIOCGWINSZ, map_pages(1)), ENOTTY);
	FAILS(fcntl(fd, 999), EINVAL);
	FAILS(fcntl(fd, F_GETPIPE_SZ), EBADF);
}

FS_TEST(record_locks_split_and_merge)
{
	int fd = create_file("f", "");

	OK(lock(fd, F_SETLK, F_WRLCK, 10, 10));
	OK(lock(fd, F_SETLK, F_WRLCK, 20, 10));
	CHECK_STR(obstacle_text(0), "write 10+20");
	CHECK_EQ(obstacle(0).l_pid, getpid());
	OK(lock(fd, F_SETLK, F_RDLCK, 15, 5));
	CHECK_STR(obstacle_text(0), "write 10+5");
	CHECK_STR(obstacle_text(15), "read 15+5");
	CHECK_STR(obstacle_text(20), "write 20+10");
	OK(lock(fd, F_SETLK, F_UNLCK, 25, -15));
	CHECK_STR(obstacle_text(0), "write 25+5");
	OK(lock(fd, F_SETLK, F_RDLCK, 5, 0));
	CHECK_STR(obstacle_text(0), "read 5+0");
	OK(close(OK(open("f", O_RDONLY))));
	CHECK_STR(obstacle_text(0), "none");
}

TEST(errors_of_record_locks)
{
	int fd = create_file("f", "");

	FAILS(lock(fd, F_SETLK, F_RDLCK, -1, 1), EINVAL);
	FAILS(lock(fd, F_SETLK, F_RDLCK, 1, -2), EINVAL);
	FAILS(lock(fd, F_SETLK, F_RDLCK, INT64_MAX, 2), EOVERFLOW);
	FAILS(lock(fd, F_SETLK, 9, 0, 1), EINVAL);
	FAILS(lock(fd, F_GETLK, F_UNLCK, 0, 1), EINVAL);
	FAILS(lock(OK(open("f", O_RDONLY)), F_SETLK, F_WRLCK, 0, 1), EBADF);
	FAILS(fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK, .l_pid = 1 }), EINVAL);
	FAILS(fcntl(fd, F_SETLK, BAD_POINTER), EFAULT);
}

FS_TEST(a_waiting_lock_is_granted_or_a_deadlock)
{
	int fd = create_file("f", "");
	pid_t pid;

	OK(lock(fd, F_SETLK, F_WRLCK, 0, 1));
	SPAWN(pid) {
		OK(lock(fd, F_SETLK, F_WRLCK, 1, 1));
		FAILS(lock(fd, F_SETLK, F_RDLCK, 0, 1), EAGAIN);
		OK(lock(fd, F_SETLKW, F_WRLCK, 0, 1));
	}
	wait_for_state(pid, 'S');
	FAILS(lock(fd, F_SETLKW, F_WRLCK, 1, 1), EDEADLK);
	OK(lock(fd, F_SETLK, F_UNLCK, 0, 1));
	WAIT_EXIT(pid, 0);
	CHECK_STR(obstacle_text(0), "none");
}

TEST(a_signal_ends_the_wait_for_a_lock)
{
	int fd = create_file("f", "");
	pid_t pid;

	count_signal(SIGUSR1, 0);
	OK(lock(fd, F_SETLK, F_WRLCK, 0, 0));
	SPAWN(pid)
		FAILS(lock(fd, F_SETLKW, F_RDLCK, 0, 0), EINTR);
	wait_for_state(pid, 'S');
	OK(kill(pid, SIGUSR1));
	WAIT_EXIT(pid, 0);
}

FS_TEST(open_file_locks_live_with_the_file)
{
	int fd = create_file("f", ""), copy = OK(dup(fd));

	OK(lock(fd, F_OFD_SETLKW, F_WRLCK, 0, 4));
	CHECK_EQ(obstacle(0).l_pid, -1);
	FAILS(lock(fd, F_SETLK, F_RDLCK, 0, 1), EAGAIN);
	OK(close(fd));
	CHECK_STR(obstacle_text(0), "write 0+4");
	OK(close(copy));
	CHECK_STR(obstacle_text(0), "none");
}

FS_TEST(whole_file_locks)
{
	int a = create_file("f", ""), b = OK(open("f", O_RDONLY));
	pid_t pid;

	OK(flock(a, LOCK_SH));
	OK(flock(b, LOCK_SH));
	FAILS(flock(b, LOCK_EX | LOCK_NB), EWOULDBLOCK);
	OK(flock(a, LOCK_EX | LOCK_NB));
	CHECK_STR(obstacle_text(0), "none");
	FAILS(flock(a, LOCK_SH | LOCK_EX), EINVAL);
	SPAWN(pid)
		OK(flock(b, LOCK_EX));
	wait_for_state(pid, 'S');
	OK(flock(a, LOCK_UN));
	WAIT_EXIT(pid, 0);
	FAILS(flock(a, LOCK_SH | LOCK_NB), EWOULDBLOCK);
	OK(close(b));
	OK(flock(a, LOCK_SH | LOCK_NB));
}

TEST(a_lease_is_broken_by_an_open)
{
	int fd = create_file("f", "");
	pid_t pid;

	block_signal(SIGIO);
	FAILS(fcntl(fd, F_SETLEASE, F_RDLCK), EAGAIN);
	OK(fcntl(fd, F_SETLEASE, F_WRLCK));
	CHECK_EQ(fcntl(fd, F_GETLEASE), F_WRLCK);
	SPAWN(pid) {
		FAILS(open("f", O_WRONLY | O_NONBLOCK), EWOULDBLOCK);
		OK(open("f", O_WRONLY));
	}
	await_signal(SIGIO);
	wait_for_state(pid, 'S');
	CHECK_EQ(fcntl(fd, F_GETLEASE), F_UNLCK);
	OK(fcntl(fd, F_SETLEASE, F_UNLCK));
	WAIT_EXIT(pid, 0);
	become_user(ALICE);
	FAILS(fcntl(fd, F_SETLEASE, F_WRLCK), EACCES);
}

TEST(the_owner_is_told_of_input)
{
	struct f_owner_ex owner;
	int ends[2];

	OK(pipe(ends));
	block_signal(SIGIO);
	block_signal(SIGRTMIN);
	OK(fcntl(ends[0], F_SETOWN, -getpgrp()));
	OK(fcntl(ends[0], F_GETOWN_EX, &owner));
	CHECK_EQ(owner.type, F_OWNER_PGRP);
	CHECK_EQ(owner.pid, getpgrp());
	OK(fcntl(ends[0], F_SETFL, O_ASYNC));
	write_text(ends[1], "x");
	CHECK_EQ(await_signal(SIGIO).si_code, SI_KERNEL);
	OK(fcntl(ends[0], F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, gettid() }));
	OK(fcntl(ends[0], F_SETSIG, SIGRTMIN));
	CHECK_EQ(fcntl(ends[0], F_GETSIG), SIGRTMIN);
	write_text(ends[1], "y");
	siginfo_t info = await_signal(SIGRTMIN);

	CHECK_EQ(info.si_code, POLL_IN);
	CHECK_EQ(info.si_fd, ends[0]);
	FAILS(fcntl(ends[0], F_SETSIG, 65), EINVAL);
	FAILS(fcntl(ends[0], F_SETOWN, INT_MAX), ESRCH);
}

TEST(a_signalfd_signals_no_owner)
{
	sigset_t all;

	sigfillset(&all);
	int fd = OK(signalfd(-1, &all, 0));

	OK(fcntl(fd, F_SETFL, O_ASYNC));
	CHECK_EQ(fcntl(fd, F_GETFL) & O_ASYNC, 0);
	FAILS(ioctl(fd, FIOASYNC, &(int){ 1 }), ENOTTY);
}

FS_TEST(a_directory_notifies_once_or_always)
{
	int dir = OK(open(".", O_RDONLY));

	count_signal(SIGIO, 0);
	OK(fcntl(dir, F_NOTIFY, DN_CREATE));
	OK(mkdir("a", 0700));
	OK(mkdir("b", 0700));
	CHECK_EQ(signal_counts[SIGIO], 1);
	OK(fcntl(dir, F_NOTIFY, DN_DELETE | DN_MULTISHOT));
	OK(rmdir("a"));
	OK(rmdir("b"));
	CHECK_EQ(signal_counts[SIGIO], 3);
	FAILS(fcntl(create_file("f", ""), F_NOTIFY, DN_MODIFY), ENOTDIR);
	OK(close(dir));
	OK(unlink("f"));
	CHECK_EQ(signal_counts[SIGIO], 3);
}

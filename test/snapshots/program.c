/*
 * What the kept snapshots are of: an object of nearly every type. It has no C library, which would
 * choose its code by the processor. It sets things up, waits for the end of its input, and then
 * says whether all is as it was, or exits with the line that found otherwise.
 */
#define _GNU_SOURCE
#include <elf.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/msg.h>
#include <sys/ptrace.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#define CALL(name, ...) call(SYS_##name, (long[6]){ __VA_ARGS__ })
#define AT(...) ((long)(__VA_ARGS__))
#define CHECK(...) ((__VA_ARGS__) ? 0 : fail(__LINE__))
#define MUST(...) must(CALL(__VA_ARGS__), __LINE__)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static long call(long nr, const long *arg)
{
	register long r10 __asm__("r10") = arg[3], r8 __asm__("r8") = arg[4];
	register long r9 __asm__("r9") = arg[5];

	__asm__ volatile("syscall"
			 : "+a"(nr)
			 : "D"(arg[0]), "S"(arg[1]), "d"(arg[2]), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return nr;
}

static long fail(int line)
{
	const char digits[] = { '0' + line / 100, '0' + line / 10 % 10, '0' + line % 10, '\n' };

	CALL(write, 2, AT(digits), sizeof(digits));
	return CALL(exit_group, 1);
}

static long must(long result, int line)
{
	return result < 0 ? fail(line) : result;
}

static long make_file(const char *path, const char *byte)
{
	long fd = MUST(open, AT(path), O_RDWR | O_CREAT, 0600);

	MUST(pwrite64, fd, AT(byte), 1, 0);
	return fd;
}

static int gives(long fd, char expected)
{
	char bytes[128];

	return CALL(read, fd, AT(bytes), sizeof(bytes)) > 0 && *bytes == expected;
}

static int holds(const char *path, char expected)
{
	return gives(CALL(open, AT(path), O_RDONLY), expected);
}

/* Each part sets something up, and checks it when it is called again. */
static int restored;

static void files(void)
{
	static long deleted, in_memory, on_host, left_host, watches, status;
	static const struct flock lock = { F_WRLCK, SEEK_SET, 1, 2 };
	struct flock found = { F_RDLCK };
	struct inotify_event event;

	if (!restored) {
		deleted = make_file("/tmp/deleted", "d");
		in_memory = MUST(memfd_create, AT("memory"));
		on_host = make_file("/host/file", "h");
		left_host = make_file("/host/deleted", "l");
		make_file("/in-the-layer", "y");
		MUST(write, in_memory, AT("m"), 1);
		MUST(unlink, AT("/tmp/deleted"));
		MUST(unlink, AT("/host/deleted"));
		MUST(fcntl, on_host, F_OFD_SETLK, AT(&lock));
		MUST(link, AT("/tmp/program"), AT("/tmp/link"));
		watches = MUST(inotify_init1, IN_NONBLOCK);
		MUST(inotify_add_watch, watches, AT("/host/file"), IN_OPEN);
		MUST(inotify_add_watch, watches, AT("/tmp/program"), IN_ATTRIB);
		MUST(inotify_add_watch, watches, AT("/shown/file"), IN_DELETE_SELF);
		status = MUST(open, AT("/proc/self/status"));
		MUST(read, status, AT(&event), 1);
		return;
	}
	MUST(lseek, in_memory, 0, SEEK_SET);
	CHECK(gives(deleted, 'd') && gives(in_memory, 'm') && gives(left_host, 'l'));
	CHECK(gives(status, 'a') && holds("/in-the-layer", 'y') && holds("/tmp/link", ELFMAG0));
	MUST(fcntl, MUST(open, AT("/host/file")), F_OFD_GETLK, AT(&found));
	CHECK(found.l_type == F_WRLCK && found.l_start == 1 && found.l_len == 2);
	CHECK(MUST(read, watches, AT(&event), sizeof(event)) && event.mask == IN_OPEN);
}

static void events(void)
{
	static const uint64_t held = 1ul << (SIGUSR1 - 1);
	static const struct itimerspec hour = { .it_value = { 3600 } };
	static long counter, signals, timer, epoll;
	static aio_context_t aio;
	static struct iocb request = { 9, .aio_lio_opcode = IOCB_CMD_POLL, .aio_buf = POLLIN };
	struct epoll_event event = { EPOLLIN, { .u32 = 7 } };
	struct itimerspec left;
	struct io_event done;
	int id;

	if (!restored) {
		MUST(rt_sigprocmask, SIG_BLOCK, AT(&held), 0, sizeof(held));
		MUST(kill, 1, SIGUSR1);
		signals = MUST(signalfd4, -1, AT(&held), sizeof(held));
		epoll = MUST(epoll_create1, 0);
		MUST(epoll_ctl, epoll, EPOLL_CTL_ADD, signals, AT(&event));
		request.aio_fildes = counter = MUST(eventfd2, 0);
		MUST(io_setup, 1, AT(&aio));
		MUST(io_submit, aio, 1, AT(&(struct iocb *){ &request }));
		timer = MUST(timerfd_create, CLOCK_MONOTONIC);
		MUST(timerfd_settime, timer, 0, AT(&hour));
		MUST(setitimer, ITIMER_REAL, AT(&hour));
		MUST(timer_create, CLOCK_MONOTONIC, 0, AT(&id));
		MUST(timer_settime, 0, 0, AT(&hour));
		return;
	}
	CHECK(CALL(epoll_wait, epoll, AT(&event), 1, 0) == 1 && event.data.u32 == 7);
	CHECK(gives(signals, SIGUSR1));
	MUST(write, counter, AT(&held), sizeof(held));
	CHECK(CALL(io_getevents, aio, 1, 1, AT(&done)) == 1 && done.data == 9);
	CHECK(!CALL(timerfd_gettime, timer, AT(&left)) && left.it_value.tv_sec > 3000);
	CHECK(!CALL(getitimer, ITIMER_REAL, AT(&left)) && left.it_value.tv_sec > 3000);
	CHECK(!CALL(timer_gettime, 0, AT(&left)) && left.it_value.tv_sec > 3000);
}

static void sockets(void)
{
	static const struct sockaddr_in here = { AF_INET, 80 << 8, { 0x0100007f } };
	static long listener, caller, datagrams, routes;
	static int pair[2];
	struct sockaddr_nl name = { AF_NETLINK, .nl_pid = 77 };

	if (!restored) {
		MUST(socketpair, AF_UNIX, SOCK_STREAM, 0, AT(pair));
		MUST(write, pair[0], AT("s"), 1);
		MUST(bind, listener = MUST(socket, AF_INET, SOCK_STREAM), AT(&here), sizeof(here));
		MUST(listen, listener, 1);
		MUST(connect, caller = MUST(socket, AF_INET, SOCK_STREAM), AT(&here), sizeof(here));
		MUST(write, caller, AT("t"), 1);
		MUST(bind, datagrams = MUST(socket, AF_INET, SOCK_DGRAM), AT(&here), sizeof(here));
		MUST(sendto, datagrams, AT("u"), 1, 0, AT(&here), sizeof(here));
		MUST(bind, routes = MUST(socket, AF_NETLINK, SOCK_RAW), AT(&name), sizeof(name));
		return;
	}
	CHECK(gives(pair[1], 's') && gives(MUST(accept, listener), 't') && gives(datagrams, 'u'));
	name.nl_pid = 0;
	MUST(getsockname, routes, AT(&name), AT(&(int){ sizeof(name) }));
	CHECK(name.nl_pid == 77);
}

static void terminal(void)
{
	static long master, slave;

	if (!restored) {
		master = MUST(open, AT("/dev/pts/ptmx"), O_RDWR | O_NOCTTY);
		MUST(ioctl, master, TIOCSPTLCK, AT(&(int){ 0 }));
		slave = MUST(open, AT("/dev/pts/0"), O_RDWR | O_NOCTTY);
		MUST(write, master, AT("read\none\ntwo\nhalf"), 17);
		CHECK(gives(slave, 'r'));
		return;
	}
	MUST(write, master, AT("\n"), 1);
	CHECK(gives(slave, 'o') && gives(slave, 't') && gives(slave, 'h') && gives(master, 'r'));
}

static void ipc(void)
{
	static long set, queue, named;
	static char *segment;
	static struct {
		long type;
		char text[8192];
	} message = { 1, "q" };

	if (!restored) {
		set = MUST(semget, 5, 1, IPC_CREAT | 0600);
		MUST(semop, set, AT(&(struct sembuf){ 0, 3, SEM_UNDO }), 1);
		MUST(msgsnd, queue = MUST(msgget, 5, IPC_CREAT | 0600), AT(&message), 1);
		segment = (char *)MUST(shmat, MUST(shmget, 5, 1, IPC_CREAT | 0600));
		*segment = 'g';
		named = MUST(mq_open, AT("named"), O_RDWR | O_CREAT, 0600);
		MUST(mq_timedsend, named, AT("n"), 1);
		return;
	}
	CHECK(CALL(semget, 5) == set && CALL(semctl, set, 0, GETVAL) == 3 && *segment == 'g');
	CHECK(CALL(mq_timedreceive, named, AT(message.text), sizeof(message.text)) == 1);
	CHECK(*message.text == 'n' && CALL(msgrcv, queue, AT(&message), 1) == 1);
	CHECK(*message.text == 'q');
}

/* Returns once the parent has written to the pipe. */
static void live_confined(const int wake[2], const int ready[2])
{
	static const struct sock_filter no_sync[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sync, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 42),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { COUNT(no_sync), (struct sock_filter *)no_sync };
	const uint64_t no_folders = LANDLOCK_ACCESS_FS_MAKE_DIR;
	struct stat before, after;

	MUST(mount, AT("own"), AT("/tmp"), AT("tmpfs"), MS_NOEXEC);
	make_file("/tmp/own", "o");
	long tree = MUST(open_tree, AT_FDCWD, AT("/tmp"), OPEN_TREE_CLONE);
	long setup = MUST(fsopen, AT("tmpfs"));

	MUST(unshare, CLONE_NEWUSER | CLONE_NEWUTS | CLONE_NEWPID);
	MUST(fstat, MUST(open, AT("/proc/self/ns/uts")), AT(&before));
	MUST(seccomp, SECCOMP_SET_MODE_FILTER, 0, AT(&filter));
	MUST(landlock_restrict_self, MUST(landlock_create_ruleset, AT(&no_folders), 8));
	MUST(write, ready[1], AT("r"), 1);
	CHECK(gives(wake[0], 'w') && holds("/tmp/own", 'o') && CALL(sync) == -42);
	CHECK(gives(CALL(openat, tree, AT("own")), 'o') && CALL(mkdir, AT("/tmp/d")) < 0);
	CHECK(!CALL(stat, AT("/proc/self/ns/uts"), AT(&after)) && before.st_ino == after.st_ino);
	MUST(fsconfig, setup, FSCONFIG_SET_STRING, AT("size"), AT("1m"));
}

static void processes(void)
{
	static int wake[2], ready[2];
	static volatile int *shared;
	static long pidfd;
	siginfo_t ended;
	int status;

	if (restored) {
		CHECK(CALL(wait4, 2, AT(&status)) == 2 && status == 5 << 8);
		MUST(ptrace, PTRACE_CONT, 3);
		CHECK(CALL(wait4, 3, AT(&status)) == 3 && status == 6 << 8);
		MUST(write, wake[1], AT("w"), 1);
		MUST(waitid, P_PIDFD, pidfd, AT(&ended), WEXITED);
		CHECK(ended.si_pid == 4 && ended.si_status == 0 && *shared == 2);
		return;
	}
	shared = (int *)MUST(mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	*shared = 1;
	MUST(pipe, AT(wake));
	MUST(pipe, AT(ready));
	if (!MUST(fork))
		CALL(exit, 5);
	MUST(waitid, P_PID, 2, AT(&ended), WEXITED | WNOWAIT);
	if (!MUST(fork)) {
		MUST(ptrace, PTRACE_TRACEME);
		CALL(exit, CALL(kill, 3, SIGSTOP) + 6);
	}
	MUST(wait4, 3);
	if (!MUST(clone, CLONE_NEWNS | SIGCHLD)) {
		live_confined(wake, ready);
		*shared += 1;
		CALL(exit, 0);
	}
	pidfd = MUST(pidfd_open, 4);
	MUST(close, ready[1]);
	CHECK(gives(ready[0], 'r'));
}

/* A C library looks these up once, when the program starts. */
static void vdso(void)
{
	static const char *const base = (const char *)0x7ffb00010000;
	static const int tags[] = {
		DT_HASH, DT_GNU_HASH, DT_SYMTAB, DT_STRTAB, DT_VERSYM, DT_VERDEF
	};
	static uint64_t tables[COUNT(tags)];
	struct timespec now, day;

	for (const Elf64_Dyn *d = (const Elf64_Dyn *)(base + 0x440); d->d_tag; d++) {
		for (unsigned i = 0; i < COUNT(tags); i++) {
			if (d->d_tag == tags[i] && !restored)
				tables[i] = d->d_un.d_ptr;
			else if (d->d_tag == tags[i])
				tables[i] -= d->d_un.d_ptr;
		}
	}
	for (unsigned i = 0; i < COUNT(tags); i++)
		CHECK(!tables[i] == restored);
	long seconds = ((long (*)(void *))(base + 0xc00))(0);

	CHECK(!((int (*)(void *, void *))(base + 0xa00))(&day, 0) && day.tv_sec >= seconds);
	CHECK(!((int (*)(int, void *))(base + 0x800))(CLOCK_REALTIME, &now));
	CHECK(seconds > 1 << 30 && now.tv_sec >= day.tv_sec);
}

void start(void)
{
	static void (*const parts[])(void) = { processes, files, events, sockets,
					       terminal,  ipc,   vdso };
	char byte;

	for (; restored < 2; restored++) {
		for (unsigned i = 0; i < COUNT(parts); i++)
			parts[i]();
		CALL(write, 1, AT(restored ? "whole\n" : "ready\n"), 6);
		CALL(read, 0, AT(&byte), 1);
	}
	CALL(exit_group, 0);
}

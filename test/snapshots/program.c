/*
 * What the kept snapshots are of. It has no C library, which would choose its code by the
 * processor. It sets things up, waits for the end of its input, and then exits with 0 if all is as
 * it was.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#define CALL(name, ...) call(SYS_##name, (long[6]){ __VA_ARGS__ })
#define AT(pointer) ((long)(pointer))
#define CHECK(condition) ((condition) ? 0 : CALL(exit_group, __LINE__))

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

static int wake[2], pair[2], file, epoll;
static volatile int *shared;
static const uint64_t held = 1ul << (SIGUSR1 - 1);

static void set_up(void)
{
	struct epoll_event event = { EPOLLIN, { .u32 = 7 } };
	struct itimerval hour = { .it_value = { 3600 } };

	shared = (int *)CALL(mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	*shared = 1;
	CALL(pipe, AT(wake));
	CALL(socketpair, AF_UNIX, SOCK_STREAM, 0, AT(pair));
	CALL(write, pair[0], AT("s"), 1);
	epoll = (int)CALL(epoll_create1, 0);
	CALL(epoll_ctl, epoll, EPOLL_CTL_ADD, pair[1], AT(&event));
	file = (int)CALL(open, AT("/tmp/deleted"), O_RDWR | O_CREAT, 0600);
	CALL(write, file, AT("f"), 1);
	CALL(unlink, AT("/tmp/deleted"));
	CALL(rt_sigprocmask, SIG_BLOCK, AT(&held), 0, sizeof(held));
	CALL(kill, 1, SIGUSR1);
	CALL(setitimer, ITIMER_REAL, AT(&hour));
}

static void check(void)
{
	struct epoll_event event;
	struct itimerval left;
	int status;
	char byte;

	CHECK(CALL(epoll_wait, epoll, AT(&event), 1, 0) == 1 && event.data.u32 == 7);
	CHECK(CALL(read, pair[1], AT(&byte), 1) == 1 && byte == 's');
	CHECK(CALL(pread64, file, AT(&byte), 1, 0) == 1 && byte == 'f');
	CHECK(CALL(rt_sigtimedwait, AT(&held), 0, 0, sizeof(held)) == SIGUSR1);
	CHECK(CALL(getitimer, ITIMER_REAL, AT(&left)) == 0 && left.it_value.tv_sec > 3000);
	CHECK(CALL(wait4, 2, AT(&status)) == 2 && status == 5 << 8);
	CHECK(CALL(write, wake[1], AT("w"), 1) == 1);
	CHECK(CALL(wait4, 3, AT(&status)) == 3 && status == 0 && *shared == 1 + 'w');
}

void start(void)
{
	siginfo_t ended;
	char byte;

	set_up();
	if (!CALL(fork))
		CALL(exit, 5);
	CALL(waitid, P_PID, 2, AT(&ended), WEXITED | WNOWAIT);
	if (!CALL(fork)) {
		CALL(read, wake[0], AT(&byte), 1);
		*shared += byte;
		CALL(exit, 0);
	}
	CALL(write, 1, AT("ready\n"), 6);
	CALL(read, 0, AT(&byte), 1);
	check();
	CALL(write, 1, AT("whole\n"), 6);
	CALL(exit_group, 0);
}

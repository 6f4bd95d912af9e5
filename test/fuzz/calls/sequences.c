/*
 * sequences SEED FIRST COUNT: runs these programs of a round, one after the other, and then says
 * how often each call was made. It is the first process of its container.
 * With `pause` it is a pod's sandbox instead.
 */
#include <err.h>
#include <errno.h>
#include <linux/sched.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/fuzz/calls/shape.h"

enum {
	PROGRAM_TIME_LIMIT_MS = 3000
};

static const char *const served[CALL_NUMBERS] = {
#define X(nr, name, ...) [nr] = #name,
#include "syscalls/table.def"
#undef X
};

static void refuse_real_kernel(void)
{
	struct utsname system;

	if (uname(&system) < 0 || !strstr(system.release, "-redoubt"))
		errx(2, "this makes destructive calls at random, so it runs only in a Redoubt "
			"sandbox");
}

static void check_table(void)
{
	bool described[CALL_NUMBERS] = { 0 };

	if (row_count > MAX_ROWS)
		errx(1, "the table has more than MAX_ROWS rows");
	for (unsigned i = 0; i < row_count; i++)
		described[rows[i].nr] = true;
	for (int nr = 0; nr < CALL_NUMBERS; nr++)
		if (served[nr] && !described[nr])
			errx(1, "%s is served, but has no row in test/fuzz/calls/table",
			     served[nr]);
}

static void map_board(void)
{
	if (mmap(BOARD, sizeof(*BOARD), PROT_READ | PROT_WRITE,
		 MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
		err(1, "map the board");
}

/* The keeper can be reaped only once all of its namespace has gone, so a hang shows here. */
static void run_program(uint64_t seed, uint64_t number)
{
	struct random r = stream_of(seed, number);
	long flags =
		CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_PIDFD | SIGCHLD;
	struct pollfd ended = { .events = POLLIN };
	long keeper = syscall(SYS_clone, flags | (one_in(&r, 2) ? CLONE_NEWNET : 0), 0, &ended.fd);

	if (keeper < 0)
		err(1, "start a program");
	if (keeper == 0)
		program_keep(draw(&r), number);
	poll(&ended, 1, PROGRAM_TIME_LIMIT_MS);
	kill((pid_t)keeper, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		continue;
	close(ended.fd);
}

/* A guest outlives its broker, and learns of that one's end only so. */
static void check_broker(void)
{
	const struct sockaddr_in address = { AF_INET, htons(2000), { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

	if (fd < 0 || (connect(fd, &address, sizeof(address)) < 0 && errno == ENETDOWN))
		err(1, "reach the broker");
}

static void report(void)
{
	for (int nr = 0; nr < CALL_NUMBERS; nr++)
		if (served[nr])
			printf("call %s %ld %ld\n", served[nr], BOARD->calls[nr].made,
			       BOARD->calls[nr].succeeded);
	puts("done");
}

static int await_term(void)
{
	sigset_t term;

	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	return sigprocmask(SIG_BLOCK, &term, NULL) || sigwait(&term, &(int){ 0 });
}

int main(int argc, char **argv)
{
	refuse_real_kernel();
	map_board();
	if (argc == 2 && !strcmp(argv[1], "go-on"))
		program_go_on(getpid());
	if (argc == 2 && !strcmp(argv[1], "pause"))
		return await_term();
	if (argc != 4 || getpid() != 1)
		errx(2, "test/fuzz/calls/run starts this, in a sandbox with limits");
	check_table();
	uint64_t seed = strtoull(argv[1], NULL, 0), first = strtoull(argv[2], NULL, 0);

	for (uint64_t i = first; i < first + strtoull(argv[3], NULL, 0); i++) {
		dprintf(STDOUT_FILENO, "program %lu\n", i);
		run_program(seed, i);
	}
	check_broker();
	report();
	return 0;
}

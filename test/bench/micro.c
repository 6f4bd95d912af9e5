/*
 * micro ROW repeats one small operation for a fixed time, after a warm-up. It prints the
 * nanoseconds and the operations of the timed part, then all operations.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "test/bench/timing.h"

enum {
	REGION = 16 << 20,
	WARM_UP_NS = 30000000,
	RUN_NS = 300000000,
	SPARSE_GAP_NS = 200000,
};

struct row {
	const char *name;
	void (*step)(void);
	void (*prepare)(void);
	int batch;      /* steps between two readings of the clock */
	int operations; /* in one step, if more than one */
};

static char buffer[64 << 10];
static int input, output;
static int64_t untimed_ns; /* what a step spent on anything but its operation */
static _Atomic int turn;

static void step_getpid(void)
{
	MUST(syscall(SYS_getpid));
}

static void step_clock(void)
{
	now();
}

static void open_image_file(void)
{
	input = MUST(open(IMAGE_FILE, O_RDONLY));
}

static void step_lseek(void)
{
	MUST(lseek(input, 0, SEEK_SET));
}

static void step_sparse(void)
{
	int64_t start = now(), end;

	while ((end = now()) - start < SPARSE_GAP_NS)
		continue;
	untimed_ns += end - start;
	step_lseek();
}

static void step_stat(void)
{
	struct stat st;

	MUST(stat(IMAGE_FILE, &st));
}

static void step_open(void)
{
	open_image_file();
	MUST(close(input));
}

static void step_read4k(void)
{
	MUST(pread(input, buffer, PAGE, 0));
}

static void step_tmpfile(void)
{
	int fd = MUST(open("/tmp/file", O_WRONLY | O_CREAT | O_EXCL, 0600));

	MUST(write(fd, buffer, PAGE));
	MUST(close(fd));
	MUST(unlink("/tmp/file"));
}

static void touch_fresh(size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	MUST(memory);
	for (size_t at = 0; at < size; at += PAGE)
		((volatile char *)memory)[at] = 1;
	MUST(munmap(memory, size));
}

static void step_mmap(void)
{
	touch_fresh(PAGE);
}

static void step_fault(void)
{
	touch_fresh(REGION);
}

static void reap(pid_t child)
{
	int status;

	MUST(waitpid(child, &status, 0));
	if (status)
		errx(EXIT_FAILURE, "a child ended with status %#x", status);
}

static void step_fork(void)
{
	pid_t child = MUST(fork());

	if (!child)
		_exit(0);
	reap(child);
}

static void step_spawn(void)
{
	char *argv[] = { "/bin/true", NULL };
	pid_t child;

	if (posix_spawn(&child, argv[0], NULL, NULL, argv, environ))
		errx(EXIT_FAILURE, "cannot spawn %s", argv[0]);
	reap(child);
}

static pthread_t start_thread(void *(*run)(void *))
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, NULL))
		errx(EXIT_FAILURE, "cannot create a thread");
	return thread;
}

static void *do_nothing(void *unused)
{
	return NULL;
}

static void step_thread(void)
{
	pthread_join(start_thread(do_nothing), NULL);
}

static void on_signal(int signal)
{
}

static void prepare_signal(void)
{
	MUST(signal(SIGUSR1, on_signal));
}

static void step_signal(void)
{
	MUST(raise(SIGUSR1));
}

static void give_turn(int to)
{
	turn = to;
	MUST(syscall(SYS_futex, &turn, FUTEX_WAKE_PRIVATE, 1));
}

static void await_turn(int mine)
{
	while (turn != mine)
		syscall(SYS_futex, &turn, FUTEX_WAIT_PRIVATE, !mine, NULL);
}

static NORETURN void *return_turns(void *unused)
{
	for (;;) {
		await_turn(1);
		give_turn(0);
	}
}

static void prepare_futex(void)
{
	start_thread(return_turns);
}

static void step_futex(void)
{
	give_turn(1);
	await_turn(0);
}

/* Forks a process that reads until our end closes, and echoes unless `to` is negative. */
static void start_peer(int from, int to)
{
	if (MUST(fork()))
		return;
	close(output);
	while (read(from, buffer, sizeof(buffer)) > 0)
		if (to >= 0)
			MUST(write(to, buffer, 1));
	_exit(0);
}

static void prepare_pipe(void)
{
	int there[2], back[2];

	MUST(pipe(there));
	MUST(pipe(back));
	output = there[1];
	input = back[0];
	start_peer(there[0], back[1]);
}

/* Connects `input` and `output` over loopback and returns the other end. */
static int connect_loopback(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof(address);
	int listener = MUST(socket(AF_INET, SOCK_STREAM, 0));

	MUST(bind(listener, &address, size));
	MUST(listen(listener, 1));
	MUST(getsockname(listener, &address, &size));
	input = output = MUST(socket(AF_INET, SOCK_STREAM, 0));
	MUST(connect(output, &address, size));
	return MUST(accept(listener, NULL, NULL));
}

static void prepare_tcp(void)
{
	int peer = connect_loopback();

	start_peer(peer, peer);
}

static void prepare_tcp64k(void)
{
	start_peer(connect_loopback(), -1);
}

static void step_round_trip(void)
{
	MUST(write(output, buffer, 1));
	if (read(input, buffer, 1) != 1)
		errx(EXIT_FAILURE, "the peer did not answer");
}

static void step_tcp64k(void)
{
	if (write(output, buffer, sizeof(buffer)) != sizeof(buffer))
		errx(EXIT_FAILURE, "a write was cut short");
}

static const struct row rows[] = {
	{ "getpid", step_getpid, NULL, 1000 },
	{ "clock", step_clock, NULL, 1000 },
	{ "lseek", step_lseek, open_image_file, 1000 },
	{ "sparse", step_sparse, open_image_file, 10 },
	{ "stat", step_stat, NULL, 100 },
	{ "open", step_open, NULL, 100 },
	{ "read4k", step_read4k, open_image_file, 100 },
	{ "tmpfile", step_tmpfile, NULL, 10 },
	{ "mmap", step_mmap, NULL, 10 },
	{ "fault", step_fault, NULL, 1, REGION / PAGE },
	{ "fork", step_fork, NULL, 1 },
	{ "spawn", step_spawn, NULL, 1 },
	{ "thread", step_thread, NULL, 10 },
	{ "signal", step_signal, prepare_signal, 100 },
	{ "futex", step_futex, prepare_futex, 10 },
	{ "pipe", step_round_trip, prepare_pipe, 10 },
	{ "tcp", step_round_trip, prepare_tcp, 10 },
	{ "tcp64k", step_tcp64k, prepare_tcp64k, 10 },
};

struct measurement {
	int64_t operations, elapsed_ns;
};

static struct measurement repeat(const struct row *row, int64_t duration)
{
	int64_t start = now(), steps = 0;

	untimed_ns = 0;
	for (; now() - start < duration; steps += row->batch)
		for (int i = 0; i < row->batch; i++)
			row->step();
	return (struct measurement){ steps * (row->operations ?: 1), now() - start - untimed_ns };
}

static void measure(const struct row *row)
{
	if (row->prepare)
		row->prepare();
	struct measurement warm_up = repeat(row, WARM_UP_NS), timed = repeat(row, RUN_NS);

	printf("%ld %ld %ld\n", timed.elapsed_ns, timed.operations,
	       warm_up.operations + timed.operations);
}

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(rows); i++) {
		if (!strcmp(argv[1], rows[i].name)) {
			measure(&rows[i]);
			return EXIT_SUCCESS;
		}
	}
	errx(EXIT_FAILURE, "usage: micro ROW");
}

/* Signals that land anywhere: in guest code, in a call that the stub answers, and in between. */
#include <semaphore.h>
#include <stdatomic.h>

#include "test/syscalls/harness.h"

enum {
	ROUNDS = 2000,
	WORKERS = 3
};

static sem_t handled;
static atomic_bool stop;

static void acknowledge(int signal)
{
	volatile double noise = signal;

	noise *= noise;
	sem_post(&handled);
}

static sigset_t usr1(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	return set;
}

/* Keeps changing its mask, so a signal that is lost between two threads ends the test. */
static void *churn(void *unused)
{
	const sigset_t set = usr1();
	pid_t tid = gettid();
	double sum = 0;

	for (long count = 1; !stop; count++) {
		CHECK_EQ(pthread_sigmask(SIG_UNBLOCK, &set, NULL), 0);
		sum += 0.5;
		CHECK_EQ(gettid(), tid);
		CHECK_EQ(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
		FAILS(close(BAD_FD), EBADF);
		CHECK_EQ(sum * 2, count);
	}
	return NULL;
}

TEST(no_signal_is_lost_while_masks_change)
{
	/* On a busy machine each round waits for a time slice. */
	const int64_t enough = now_ns(CLOCK_MONOTONIC) + INT64_C(3000000000);
	pthread_t workers[WORKERS];

	OK(sem_init(&handled, 0, 0));
	set_handler(SIGUSR1, acknowledge, 0);
	block_signal(SIGUSR1);
	for (int i = 0; i < WORKERS; i++)
		workers[i] = start_thread(churn, NULL);
	for (int round = 0; round < ROUNDS && now_ns(CLOCK_MONOTONIC) < enough; round++) {
		if (round % 2)
			OK(kill(getpid(), SIGUSR1));
		else
			CHECK_EQ(pthread_kill(workers[round % WORKERS], SIGUSR1), 0);
		OK(sem_wait(&handled));
	}
	stop = true;
	for (int i = 0; i < WORKERS; i++)
		join_thread(workers[i]);
	FAILS(sem_trywait(&handled), EAGAIN);
}

static pid_t start_pestering(int first, int second)
{
	pid_t target = getpid(), child;

	SPAWN(child)
		while (!kill(target, first) && !kill(target, second))
			usleep(50);
	return child;
}

TEST(restarted_transfers_lose_and_repeat_nothing)
{
	static uint32_t words[MIB(1)];
	size_t done = 0;
	int ends[2];
	pid_t reader;

	OK(pipe(ends));
	SPAWN(reader) {
		while (done < sizeof(words))
			done += OK(read(ends[0], (char *)words + done, sizeof(words) - done));
		for (uint32_t i = 0; i < ARRAY_SIZE(words); i++)
			CHECK_EQ(words[i], i);
	}
	for (uint32_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = i;
	count_signal(SIGUSR1, SA_RESTART);
	start_pestering(SIGUSR1, SIGUSR1);
	while (done < sizeof(words))
		done += OK(write(ends[1], (char *)words + done, sizeof(words) - done));
	WAIT_EXIT(reader, 0);
}

static void *do_nothing(void *unused)
{
	return NULL;
}

HELPER(succeed)
{
}

static void *execute(void *unused)
{
	exec_helper("succeed", NULL);
}

static void make_tasks(void)
{
	for (int round = 0; round < 30; round++) {
		join_thread(start_thread(do_nothing, NULL));
		EXITS_WITH(0) {
			start_thread(execute, NULL);
			execute(NULL);
		}
	}
}

TEST(tasks_can_be_made_under_a_rain_of_signals)
{
	count_signal(SIGUSR1, SA_RESTART);
	start_pestering(SIGUSR1, SIGWINCH);
	make_tasks();
}

TEST(tasks_can_be_made_between_stops)
{
	start_pestering(SIGSTOP, SIGCONT);
	make_tasks();
}

static void *block_in_read(void *fd)
{
	char byte;

	for (;;)
		OK(read(*(int *)fd, &byte, 1));
	return NULL;
}

TEST(a_blocked_thread_can_be_cancelled)
{
	int ends[2];

	OK(pipe(ends));
	for (int round = 0; round < 100; round++) {
		pthread_t thread = start_thread(block_in_read, &ends[0]);

		write_text(ends[1], "some bytes");
		usleep(round);
		CHECK_EQ(pthread_cancel(thread), 0);
		CHECK(join_thread(thread) == PTHREAD_CANCELED);
	}
}

/* futex, its vectored kin, and robust lists. */
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "test/syscalls/harness.h"

enum {
	NR_FUTEX_WAKE = 454,
	NR_FUTEX_WAIT = 455,
	NR_FUTEX_REQUEUE = 456,
	WORD = FUTEX_32 | FUTEX_PRIVATE_FLAG,
};

static const struct timespec moment = { .tv_nsec = 1000000 };
static uint32_t word, other;

static long futex(uint32_t *address, int op, uint32_t value, const void *timeout, uint32_t *second,
		  uint32_t third)
{
	return syscall(SYS_futex, address, op, value, timeout, second, third);
}

static long wake(uint32_t *address, int op, uint32_t count)
{
	return futex(address, op, count, NULL, NULL, 0);
}

/* A thread in one call. */
struct waiter {
	long call[7], result;
	_Atomic pid_t tid;
	pthread_t thread;
};

static void *make_call(void *argument)
{
	struct waiter *w = argument;
	const long *c = w->call;

	w->tid = gettid();
	w->result = errno_result(syscall(c[0], c[1], c[2], c[3], c[4], c[5], c[6]));
	return NULL;
}

static struct waiter *start_waiter(struct waiter *w)
{
	w->thread = start_thread(make_call, w);
	while (!w->tid)
		sleep_ms(1);
	wait_for_state(w->tid, 'S');
	return w;
}

#define WAITER(...) start_waiter(&(struct waiter){ { __VA_ARGS__ } })

static long result_of(struct waiter *w)
{
	join_thread(w->thread);
	return w->result;
}

/* A thread can sleep for other reasons, on its way to the futex. */
#define UNTIL(call, expected)                                                                      \
	while (OK(call) != (expected))                                                             \
	sleep_ms(1)

static void check_errors(int private)
{
	FAILS(futex(&word, FUTEX_WAIT | private, 1, NULL, NULL, 0), EAGAIN);
	FAILS(futex(&word, FUTEX_WAIT | private, 0, &moment, NULL, 0), ETIMEDOUT);
	FAILS(futex(&word, FUTEX_WAIT_BITSET | private, 0, &moment, NULL, 1), ETIMEDOUT);
	FAILS(futex(&word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME | private, 0, &moment, NULL, 1),
	      ETIMEDOUT);
	FAILS(futex(&word, FUTEX_WAIT_BITSET | private, 0, NULL, NULL, 0), EINVAL);
	FAILS(futex(&word, FUTEX_WAIT | private, 0, &(struct timespec){ 0, -1 }, NULL, 0), EINVAL);
	FAILS(futex((void *)((uintptr_t)&word + 1), FUTEX_WAIT | private, 0, NULL, NULL, 0),
	      EINVAL);
	FAILS(futex(BAD_POINTER, FUTEX_WAIT | private, 0, NULL, NULL, 0), EFAULT);
	FAILS(futex(&word, FUTEX_CMP_REQUEUE | private, 1, NULL, &other, 1), EAGAIN);
	FAILS(wake(&word, FUTEX_WAKE | FUTEX_CLOCK_REALTIME | private, 1), ENOSYS);
	FAILS(wake(&word, FUTEX_FD | private, 1), ENOSYS);
	CHECK_EQ(wake(&word, FUTEX_WAKE | private, 1), 0);
}

static void check_bitsets(int private)
{
	struct waiter *w = WAITER(SYS_futex, (long)&word, FUTEX_WAIT_BITSET | private, 0, 0, 0, 6);

	CHECK_EQ(futex(&word, FUTEX_WAKE_BITSET | private, 1, NULL, NULL, 1), 0);
	CHECK_EQ(wake(&word, FUTEX_WAKE | (private ^ FUTEX_PRIVATE_FLAG), 1), 0);
	UNTIL(futex(&word, FUTEX_WAKE_BITSET | private, 1, NULL, NULL, 2), 1);
	CHECK_EQ(result_of(w), 0);
}

static void check_requeue_and_wake_op(int private)
{
	struct waiter *w = WAITER(SYS_futex, (long)&word, FUTEX_WAIT | private, 0);
	int add_if_zero = FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_EQ, 0);

	UNTIL(futex(&word, FUTEX_CMP_REQUEUE | private, 0, (void *)1, &other, 0), 1);
	CHECK_EQ(wake(&word, FUTEX_WAKE | private, 1), 0);
	other = 1;
	CHECK_EQ(futex(&word, FUTEX_WAKE_OP | private, 1, (void *)1, &other, add_if_zero), 0);
	CHECK_EQ(other, 6);
	other = 0;
	CHECK_EQ(futex(&word, FUTEX_WAKE_OP | private, 1, (void *)1, &other, add_if_zero), 1);
	CHECK_EQ(result_of(w), 0);
}

TEST(private_futexes)
{
	check_errors(FUTEX_PRIVATE_FLAG);
	check_bitsets(FUTEX_PRIVATE_FLAG);
	check_requeue_and_wake_op(FUTEX_PRIVATE_FLAG);
}

TEST(futexes_that_are_not_private)
{
	check_errors(0);
	check_bitsets(0);
	check_requeue_and_wake_op(0);
}

FS_TEST(processes_meet_on_a_word_of_a_file)
{
	int fd = create_file("file", "");
	pid_t pid;

	OK(ftruncate(fd, 2 * PAGE));
	uint32_t *whole = OK(mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));

	SPAWN(pid) {
		uint32_t *part =
			OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, open("file", O_RDONLY), PAGE));

		OK(futex(part, FUTEX_WAIT, 0, NULL, NULL, 0));
	}
	UNTIL(wake(whole + PAGE / sizeof(*whole), FUTEX_WAKE, 1), 1);
	WAIT_EXIT(pid, 0);
	OK(ftruncate(fd, 0));
	FAILS(wake(whole, FUTEX_WAKE, 1), EFAULT);
}

TEST(a_handler_ends_only_a_wait_with_a_timeout)
{
	static const struct timespec hour = { 3600 };
	struct waiter *timed = WAITER(SYS_futex, (long)&word, FUTEX_WAIT, 0, (long)&hour);
	struct waiter *endless = WAITER(SYS_futex, (long)&other, FUTEX_WAIT, 0);

	count_signal(SIGUSR1, SA_RESTART);
	OK(tgkill(getpid(), timed->tid, SIGUSR1));
	CHECK_EQ(result_of(timed), -EINTR);
	OK(tgkill(getpid(), endless->tid, SIGUSR1));
	while (signal_counts[SIGUSR1] < 2)
		sleep_ms(1);
	UNTIL(wake(&other, FUTEX_WAKE, 1), 1);
	CHECK_EQ(result_of(endless), 0);
}

TEST(futex_waitv_meets_ordinary_waiters)
{
	static uint32_t third;
	struct futex_waitv list[] = { { 0, (uintptr_t)&word, WORD },
				      { 0, (uintptr_t)&other, WORD } };
	struct waiter *earlier = WAITER(SYS_futex, (long)&third, FUTEX_WAIT_PRIVATE, 0);
	struct waiter *w = WAITER(SYS_futex_waitv, (long)list, 2);

	UNTIL(wake(&other, FUTEX_WAKE_PRIVATE, 1), 1);
	CHECK_EQ(result_of(w), 1);
	UNTIL(wake(&third, FUTEX_WAKE_PRIVATE, 1), 1);
	CHECK_EQ(result_of(earlier), 0);
	FAILS(syscall(SYS_futex_waitv, list, 2, 0, &moment, CLOCK_MONOTONIC), ETIMEDOUT);
	FAILS(syscall(SYS_futex_waitv, list, 2, 0, &moment, CLOCK_TAI), EINVAL);
	FAILS(syscall(SYS_futex_waitv, list, 0, 0, NULL, 0), EINVAL);
	list[1].val = 1;
	FAILS(syscall(SYS_futex_waitv, list, 2, 0, NULL, 0), EAGAIN);
	list[1].flags = FUTEX_PRIVATE_FLAG;
	FAILS(syscall(SYS_futex_waitv, list, 2, 0, NULL, 0), EINVAL);
	check_errors(FUTEX_PRIVATE_FLAG);
	check_requeue_and_wake_op(FUTEX_PRIVATE_FLAG);
}

TEST(the_separate_calls_wait_move_and_wake)
{
	struct futex_waitv pair[] = { { 0, (uintptr_t)&word, WORD },
				      { 0, (uintptr_t)&other, WORD } };

	if (syscall(NR_FUTEX_WAKE, &word, 1, 1, WORD) < 0 && errno == ENOSYS)
		SKIP("this kernel has no futex_wake");
	struct waiter *w = WAITER(NR_FUTEX_WAIT, (long)&word, 0, 1, WORD);

	UNTIL(syscall(NR_FUTEX_REQUEUE, pair, 0, 0, 1), 1);
	CHECK_EQ(syscall(NR_FUTEX_WAKE, &other, 2, 1, WORD), 0);
	CHECK_EQ(syscall(NR_FUTEX_WAKE, &other, 1, 1, WORD), 1);
	CHECK_EQ(result_of(w), 0);
	FAILS(syscall(NR_FUTEX_WAIT, &word, 1, 1, WORD, NULL, 0), EAGAIN);
	FAILS(syscall(NR_FUTEX_WAIT, &word, BIT(32), 1, WORD, NULL, 0), EINVAL);
	FAILS(syscall(NR_FUTEX_WAKE, &word, 0, 1, WORD), EINVAL);
}

TEST(a_pi_lock_names_its_owner)
{
	OK(wake(&word, FUTEX_LOCK_PI_PRIVATE, 0));
	CHECK_EQ(word, gettid());
	FAILS(wake(&word, FUTEX_LOCK_PI_PRIVATE, 0), EDEADLK);
	struct waiter *w = WAITER(SYS_futex, (long)&word, FUTEX_LOCK_PI_PRIVATE);

	UNTIL(atomic_load((_Atomic uint32_t *)&word), FUTEX_WAITERS | (uint32_t)gettid());
	OK(wake(&word, FUTEX_UNLOCK_PI_PRIVATE, 0));
	CHECK_EQ(result_of(w), 0);
	CHECK_EQ(word & FUTEX_TID_MASK, w->tid);
	FAILS(wake(&word, FUTEX_UNLOCK_PI_PRIVATE, 0), EPERM);
	FAILS(wake(&word, FUTEX_TRYLOCK_PI_PRIVATE, 0), ESRCH);
	other = (uint32_t)getppid();
	FAILS(wake(&other, FUTEX_TRYLOCK_PI, 0), EAGAIN);
	FAILS(futex(&other, FUTEX_LOCK_PI2, 0, &moment, NULL, 0), ETIMEDOUT);
}

TEST(a_waiter_can_be_requeued_to_a_pi_lock)
{
	struct waiter *w =
		WAITER(SYS_futex, (long)&word, FUTEX_WAIT_REQUEUE_PI_PRIVATE, 0, 0, (long)&other);

	FAILS(futex(&word, FUTEX_CMP_REQUEUE_PI_PRIVATE, 2, NULL, &other, 0), EINVAL);
	UNTIL(futex(&word, FUTEX_CMP_REQUEUE_PI_PRIVATE, 1, NULL, &other, 0), 1);
	CHECK_EQ(result_of(w), 0);
	CHECK_EQ(other & FUTEX_TID_MASK, w->tid);
}

struct counter {
	pthread_mutex_t mutex;
	long value;
};

static struct counter *shared_counter(int protocol)
{
	struct counter *c = map_shared(sizeof(*c));
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setprotocol(&attributes, protocol);
	CHECK_EQ(pthread_mutex_init(&c->mutex, &attributes), 0);
	return c;
}

static void count_in_turn(struct counter *c, int rounds)
{
	for (int i = 0; i < rounds; i++) {
		CHECK_EQ(pthread_mutex_lock(&c->mutex), 0);
		long seen = c->value;

		if (i % 8 == 0)
			getppid();
		c->value = seen + 1;
		CHECK_EQ(pthread_mutex_unlock(&c->mutex), 0);
	}
}

static void check_contention(int protocol)
{
	const int rounds = 2000;
	struct counter *c = shared_counter(protocol);
	pid_t pids[4];

	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		SPAWN(pids[i])
			count_in_turn(c, rounds);
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		WAIT_EXIT(pids[i], 0);
	CHECK_EQ(c->value, rounds * ARRAY_SIZE(pids));
}

TEST(contended_locks_lose_no_wake_up)
{
	check_contention(PTHREAD_PRIO_NONE);
	check_contention(PTHREAD_PRIO_INHERIT);
}

static void check_death_of_owner(int protocol)
{
	struct counter *c = shared_counter(protocol);
	pid_t owner, waiter;

	SPAWN(owner) {
		pthread_mutex_lock(&c->mutex);
		raise(SIGSTOP);
	}
	wait_for_state(owner, 'T');
	SPAWN(waiter)
		CHECK_EQ(pthread_mutex_lock(&c->mutex), EOWNERDEAD);
	wait_for_state(waiter, 'S');
	OK(kill(owner, SIGKILL));
	WAIT_EXIT(waiter, 0);
	CHECK_EQ(pthread_mutex_lock(&c->mutex), EOWNERDEAD);
}

TEST(a_robust_lock_outlives_its_owner)
{
	check_death_of_owner(PTHREAD_PRIO_NONE);
	check_death_of_owner(PTHREAD_PRIO_INHERIT);
}

TEST(the_robust_list_can_be_read_back)
{
	static struct robust_list_head head = { { &head.list } };
	void *list;
	size_t size;

	FAILS(syscall(SYS_set_robust_list, &head, 1), EINVAL);
	OK(syscall(SYS_set_robust_list, &head, sizeof(head)));
	OK(syscall(SYS_get_robust_list, 0, &list, &size));
	CHECK(list == &head && size == sizeof(head));
	FAILS(syscall(SYS_get_robust_list, INT_MAX, &list, &size), ESRCH);
	become_user(NOBODY);
	FAILS(syscall(SYS_get_robust_list, getppid(), &list, &size), EPERM);
}

TEST(a_timeout_does_not_start_afresh_after_a_stop)
{
	static const struct timespec timeout = { .tv_nsec = 300000000 };
	pid_t child;
	int status;

	SPAWN(child)
		FAILS(futex(&word, FUTEX_WAIT_PRIVATE, word, &timeout, NULL, 0), ETIMEDOUT);
	do {
		sleep_ms(10);
		OK(kill(child, SIGSTOP));
		OK(waitpid(child, &status, WUNTRACED));
	} while (WIFSTOPPED(status) && OK(kill(child, SIGCONT)) == 0);
	CHECK_EQ(status, 0);
}

/* Unless it has timed out. Moving a waiter to the word that it waits on only counts it. */
static void await_queued(const volatile struct waiter *w)
{
	while (!OK(futex(&word, FUTEX_CMP_REQUEUE_PRIVATE, 0, (void *)1, &word, word)) &&
	       !w->result)
		sleep_ms(1);
}

/* The wait is moved from the host to the Sentry then, and would find a longer timeout. */
TEST(a_timeout_does_not_start_afresh_in_an_idle_process_with_a_memory_limit)
{
	struct timespec timeout = { .tv_sec = 1 };
	struct waiter w = { { SYS_futex, (long)&word, FUTEX_WAIT_PRIVATE, word, (long)&timeout } };

	OK(setrlimit(RLIMIT_AS, &(struct rlimit){ GIB(64), GIB(64) }));
	w.thread = start_thread(make_call, &w);
	await_queued(&w);
	timeout.tv_sec = INT_MAX;
	CHECK_EQ(result_of(&w), -ETIMEDOUT);
}

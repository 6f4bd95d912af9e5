/* The search for stray children, on a host that exists only here and can have millions of pids. */
#include "test/unit/harness.h"

#define host_is_child fake_is_child
#define host_cpu_time fake_cpu_time
#define host_thread_probe fake_probe
#define host_threads_started fake_threads_started
#define stub_find fake_find
#define stub_condemn fake_condemn
#define timer_arm fake_arm
#define timer_cancel fake_cancel
#define strays_patrol tested_patrol
#define strays_note_clone tested_note_clone
#define strays_suspect tested_suspect
#define strays_begin_birth tested_begin_birth
#define strays_end_birth tested_end_birth

#include "sentry/platform/strays.c" /* NOLINT(bugprone-suspicious-include) */
#include "sentry/sync/lock.h"

enum {
	AFTER_WRAP = 300,
	FEW_LOOKS = 2 * PIDS_BETWEEN_MARKS,
};

enum {
	FREE,
	STUB,
	STRAY
};

static uint8_t pids[PID_LIMIT];
static pid_t cursor = 2, pid_max = PID_LIMIT, awaited, running;
static uint64_t looks, probes;
static bool out_of_threads;

static pid_t take_pid(void)
{
	do
		cursor = cursor + 1 < pid_max ? cursor + 1 : AFTER_WRAP;
	while (pids[cursor]);
	return cursor;
}

bool host_is_child(pid_t pid)
{
	looks++;
	return pid < PID_LIMIT && pids[pid];
}

int64_t host_cpu_time(pid_t pid, enum host_cpu_clock which)
{
	return pid == running ? NS_PER_SEC : NS_PER_MS;
}

pid_t host_thread_probe(void)
{
	probes++;
	return out_of_threads ? -EAGAIN : take_pid();
}

uint64_t host_threads_started(void)
{
	return probes;
}

struct stub *stub_find(pid_t pid)
{
	static struct stub any;

	return pids[pid] == STUB ? &any : NULL;
}

int stub_condemn(pid_t pid)
{
	pids[pid] = FREE;
	return 0;
}

void timer_arm(struct timer *t, int64_t deadline)
{
	t->armed = true;
}

void timer_cancel(struct timer *t)
{
	t->armed = false;
}

static bool is_awaited(pid_t pid)
{
	return pid == awaited;
}

static void fire(void)
{
	static const struct platform_ops ops = { .awaits = is_awaited };

	platform = &ops;
	timer.armed = false;
	kernel_lock();
	search(&timer);
	kernel_unlock();
}

static uint64_t looks_until_done(void)
{
	for (looks = 0; timer.armed;)
		fire();
	return looks;
}

static pid_t begin_fork(void)
{
	strays_begin_birth();
	strays_note_clone();
	pids[take_pid()] = STRAY;
	return cursor;
}

static void fail_fork(void)
{
	strays_suspect();
	strays_end_birth(0);
}

static void complete_fork(pid_t child)
{
	pids[child] = STUB;
	strays_end_birth(child);
}

static void run_programs(int count)
{
	while (count--) {
		pid_t child = begin_fork();

		complete_fork(child);
		pids[child] = FREE;
	}
}

static uint64_t looks_for_a_new_stray(void)
{
	pid_t stray = begin_fork();

	fail_fork();
	looks_until_done();
	ck_assert_int_eq(pids[stray], FREE);
	return looks;
}

TEST(a_search_costs_no_more_in_an_old_sandbox)
{
	run_programs(PID_LIMIT - 10000);
	ck_assert_uint_lt(looks_for_a_new_stray(), FEW_LOOKS);
}

TEST(a_birth_that_never_ends_has_no_pid_searched_twice)
{
	awaited = begin_fork();
	run_programs(100000);
	begin_fork();
	fail_fork();
	do
		fire();
	while (is_searching());
	looks = 0;
	fire();
	ck_assert_uint_lt(looks, 10);
	pid_t disowned = awaited;

	ck_assert_int_eq(pids[disowned], STRAY);
	awaited = 0;
	ck_assert_uint_lt(looks_until_done(), 10);
	ck_assert_int_eq(pids[disowned], FREE);
}

TEST(strays_are_found_on_both_sides_of_a_wrap)
{
	run_programs(PID_LIMIT - 5000);
	while (cursor < PID_LIMIT - 10)
		run_programs(1);
	pid_t before = begin_fork();

	run_programs(20);
	fail_fork();
	ck_assert_uint_lt(looks_for_a_new_stray(), 2 * FEW_LOOKS);
	ck_assert_int_eq(pids[before], FREE);
}

TEST(a_stray_is_found_however_far_the_pids_have_gone_round)
{
	pid_max = 32768;
	for (int meanwhile = 0; meanwhile < 3 * pid_max; meanwhile += 1999) {
		pid_t older = begin_fork();

		run_programs(meanwhile);
		pid_t newer = begin_fork();

		run_programs(meanwhile / 3);
		fail_fork();
		fail_fork();
		looks_until_done();
		ck_assert(pids[older] == FREE && pids[newer] == FREE);
	}
}

TEST(a_stray_is_found_when_no_thread_can_be_started)
{
	run_programs(50000);
	out_of_threads = true;
	looks_for_a_new_stray();
}

TEST(a_birth_that_adopts_a_stray_ahead_of_the_search_loses_its_own_child)
{
	strays_begin_birth();
	run_programs(10 * PIDS_AT_ONCE);
	pid_t adopted = begin_fork();

	fail_fork();
	fire();
	strays_note_clone();
	pid_t own = take_pid();

	pids[own] = STRAY;
	complete_fork(adopted);
	looks_until_done();
	ck_assert(pids[adopted] == STUB && pids[own] == FREE);
}

static void go_on_patrol(void)
{
	ck_assert(patrol.armed);
	patrol.armed = false;
	patrol.fire(&patrol);
	looks_until_done();
}

TEST(a_patrol_spares_a_slow_birth_and_ends_with_it)
{
	run_programs(10 * PIDS_AT_ONCE);
	pid_t child = begin_fork();

	strays_patrol();
	go_on_patrol();
	go_on_patrol();
	ck_assert_int_eq(pids[child], STRAY);
	complete_fork(child);
	ck_assert(!patrol.armed && !timer.armed);
}

TEST(a_patrol_kills_a_child_that_starts_to_run_while_births_overlap)
{
	pid_t stray = begin_fork();

	strays_patrol();
	go_on_patrol();
	complete_fork(begin_fork());
	running = stray;
	go_on_patrol();
	ck_assert_int_eq(pids[stray], FREE);
}

TEST(a_child_that_a_patrol_has_spared_dies_when_its_birth_fails)
{
	pid_t stray = begin_fork();

	strays_patrol();
	go_on_patrol();
	fail_fork();
	looks_until_done();
	ck_assert_int_eq(pids[stray], FREE);
}

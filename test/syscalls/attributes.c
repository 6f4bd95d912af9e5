/* What a task can set about itself: limits, scheduling, prctl and its kin. */
#include <asm/prctl.h>
#include <linux/ioprio.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "test/syscalls/harness.h"

struct first_sched_attr {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice, priority;
	uint64_t runtime, deadline, period;
};

TEST(limits_can_be_lowered_but_not_raised)
{
	struct rlimit limit;

	OK(syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){ 3, 50 }));
	OK(syscall(SYS_getrlimit, RLIMIT_NOFILE, &limit));
	CHECK(limit.rlim_cur == 3 && limit.rlim_max == 50);
	FAILS(dup(0), EMFILE);
	FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 51 }), EPERM);
	FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 9, 8 }), EINVAL);
	FAILS(syscall(SYS_getrlimit, RLIM_NLIMITS, &limit), EINVAL);
	FAILS(syscall(SYS_getrlimit, RLIMIT_CPU, BAD_POINTER), EFAULT);
}

TEST(prlimit_reaches_another_process)
{
	struct rlimit limit;

	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 5000, 6000 }));
	EXITS_WITH(0) {
		OK(prlimit(getppid(), RLIMIT_FSIZE, &(struct rlimit){ 4000, 4000 }, &limit));
		CHECK_EQ(limit.rlim_max, 6000);
		become_user(NOBODY);
		FAILS(prlimit(getppid(), RLIMIT_FSIZE, NULL, &limit), EPERM);
	}
	OK(getrlimit(RLIMIT_FSIZE, &limit));
	CHECK_EQ(limit.rlim_cur, 4000);
	FAILS(prlimit(INT_MAX, RLIMIT_FSIZE, NULL, &limit), ESRCH);
}

TEST(niceness_only_rises_and_is_inherited)
{
	OK(setrlimit(RLIMIT_NICE, &(struct rlimit){ 0, 0 }));
	OK(setpriority(PRIO_PROCESS, 0, 99));
	EXITS_WITH(0)
		CHECK_EQ(getpriority(PRIO_PGRP, 0), 19);
	FAILS(setpriority(PRIO_PROCESS, 0, 18), EACCES);
	FAILS(setpriority(PRIO_PROCESS, INT_MAX, 19), ESRCH);
	FAILS(syscall(SYS_getpriority, 3, 0), EINVAL);
	become_user(NOBODY);
	FAILS(setpriority(PRIO_PROCESS, 1, 19), EPERM);
}

TEST(policies_are_checked_and_kept)
{
	struct sched_param none = { 0 }, some = { 1 };
	struct timespec slice;

	OK(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ 0, 0 }));
	FAILS(sched_setscheduler(0, SCHED_FIFO, &some), EPERM);
	FAILS(sched_setscheduler(0, SCHED_FIFO, &none), EINVAL);
	FAILS(sched_setscheduler(0, 4, &none), EINVAL);
	OK(sched_setscheduler(0, SCHED_BATCH | SCHED_RESET_ON_FORK, &none));
	CHECK_EQ(sched_getscheduler(0), SCHED_BATCH | SCHED_RESET_ON_FORK);
	EXITS_WITH(0)
		CHECK_EQ(sched_getscheduler(0), SCHED_BATCH);
	FAILS(sched_setparam(0, &some), EINVAL);
	OK(sched_setparam(0, &none));
	OK(sched_getparam(0, &some));
	CHECK_EQ(some.sched_priority, 0);
	FAILS(sched_getscheduler(-1), EINVAL);
	CHECK(sched_get_priority_min(SCHED_RR) == 1 && sched_get_priority_max(SCHED_RR) == 99);
	FAILS(sched_get_priority_max(4), EINVAL);
	OK(sched_rr_get_interval(0, &slice));
	CHECK_EQ(slice.tv_sec, 0);
	FAILS(sched_rr_get_interval(INT_MAX, &slice), ESRCH);
	CHECK_EQ(sched_yield(), 0);
}

TEST(sched_attributes_round_trip)
{
	struct first_sched_attr attr = { sizeof(attr), SCHED_BATCH, .nice = 19 }, got;

	OK(syscall(SYS_sched_setattr, 0, &attr, 0));
	OK(syscall(SYS_sched_getattr, 0, &got, sizeof(got), 0));
	CHECK(got.size == sizeof(got) && got.policy == SCHED_BATCH && got.nice == 19);
	FAILS(syscall(SYS_sched_getattr, 0, &got, 8, 0), EINVAL);
	attr.size = 8;
	FAILS(syscall(SYS_sched_setattr, 0, &attr, 0), E2BIG);
	CHECK_GE(attr.size, sizeof(attr));
}

TEST(affinity_narrows_what_getcpu_shows)
{
	cpu_set_t all, one;
	unsigned cpu, last = 0;

	OK(sched_getaffinity(0, sizeof(all), &all));
	for (unsigned i = 0; i < 64; i++)
		last = CPU_ISSET(i, &all) ? i : last;
	CPU_ZERO(&one);
	FAILS(sched_setaffinity(0, sizeof(one), &one), EINVAL);
	CPU_SET(last, &one);
	OK(sched_setaffinity(0, sizeof(one), &one));
	OK(sched_getaffinity(0, sizeof(all), &all));
	CHECK(CPU_EQUAL(&all, &one));
	OK(syscall(SYS_getcpu, &cpu, NULL, NULL));
	CHECK_EQ(cpu, last);
	FAILS(syscall(SYS_sched_getaffinity, 0, 4, &all), EINVAL);
	FAILS(syscall(SYS_getcpu, BAD_POINTER, NULL, NULL), EFAULT);
}

TEST(io_priority_is_checked_and_kept)
{
	const int low = IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, 6);

	OK(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, low));
	EXITS_WITH(0)
		CHECK_EQ(syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0), low);
	FAILS(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_PRIO_VALUE(IOPRIO_CLASS_RT, 0)),
	      EPERM);
	FAILS(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 1), EINVAL);
	FAILS(syscall(SYS_ioprio_get, 0, 0), EINVAL);
}

TEST(a_name_is_cut_to_fifteen_bytes)
{
	char name[16];

	OK(prctl(PR_SET_NAME, "0123456789abcdefgh"));
	OK(prctl(PR_GET_NAME, name));
	CHECK_STR(name, "0123456789abcde");
	CHECK_STR(read_file("/proc/self/comm"), "0123456789abcde\n");
	FAILS(prctl(PR_SET_NAME, BAD_POINTER), EFAULT);
}

TEST(prctl_flags_are_inherited)
{
	FAILS(prctl(PR_SET_NO_NEW_PRIVS, 0, 0, 0, 0), EINVAL);
	FAILS(prctl(PR_SET_DUMPABLE, 2), EINVAL);
	FAILS(prctl(9999), EINVAL);
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(prctl(PR_SET_DUMPABLE, 0));
	OK(prctl(PR_SET_TIMERSLACK, 1234));
	EXITS_WITH(0) {
		CHECK_EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
		CHECK_EQ(prctl(PR_GET_DUMPABLE), 0);
		OK(prctl(PR_SET_TIMERSLACK, 0));
		CHECK_EQ(prctl(PR_GET_TIMERSLACK), 1234);
	}
}

TEST(arch_prctl_sets_the_segment_bases)
{
	static uint64_t word = 77;
	uint64_t base, value;

	OK(syscall(SYS_arch_prctl, ARCH_GET_FS, &base));
	CHECK_EQ(base, __builtin_thread_pointer());
	OK(syscall(SYS_arch_prctl, ARCH_SET_GS, &word));
	OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
	__asm__ volatile("mov %%gs:0, %0" : "=r"(value));
	CHECK(base == (uintptr_t)&word && value == word);
	FAILS(syscall(SYS_arch_prctl, ARCH_SET_FS, UINT64_MAX), EPERM);
	FAILS(syscall(SYS_arch_prctl, 0, 0), EINVAL);
}

HELPER(print_stack)
{
	write_file(helper_args[0], format("%p", __builtin_frame_address(0)));
}

TEST(a_personality_can_fix_the_layout)
{
	CHECK_EQ(personality(ADDR_NO_RANDOMIZE), PER_LINUX);
	CHECK_EQ(personality(UINT32_MAX), ADDR_NO_RANDOMIZE);
	EXITS_WITH(0)
		exec_helper("print_stack", "a", NULL);
	EXITS_WITH(0)
		exec_helper("print_stack", "b", NULL);
	CHECK_STR(read_file("a"), read_file("b"));
}

static long membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0);
}

enum {
	BARRIER_ROUNDS = 300
};

static volatile int fast_flag, slow_flag, seen_by_fast;
static atomic_int started, finished;

/* The side of Dekker's algorithm that has no fence of its own. */
static void *fast_side(void *unused)
{
	for (int round = 1; round <= BARRIER_ROUNDS; round++) {
		while (started != round)
			sched_yield();
		fast_flag = round;
		seen_by_fast = slow_flag;
		finished = round;
	}
	return NULL;
}

TEST(membarrier_stands_in_for_another_threads_fence)
{
	CHECK(membarrier(MEMBARRIER_CMD_QUERY) & MEMBARRIER_CMD_PRIVATE_EXPEDITED);
	FAILS(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED), EPERM);
	FAILS(membarrier(3), EINVAL);
	OK(membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED));
	start_thread(fast_side, NULL);
	for (int round = 1; round <= BARRIER_ROUNDS; round++) {
		started = round;
		slow_flag = round;
		OK(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
		int seen_by_slow = fast_flag;

		while (finished != round)
			sched_yield();
		CHECK(seen_by_slow == round || seen_by_fast == round);
	}
}

/* A hostile guest at the gate and in its mailbox. */
#include <linux/membarrier.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

#include "test/syscalls/hostile.h"

TEST(the_gate_refuses_what_was_not_ordered)
{
	find_mailbox();
	int fd = create_file("file", "text");
	uint64_t page = (uint64_t)OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0));

	CHECK_EQ(STUB_CALL(SYS_sched_yield, 0), 0);
	/* With the stub's reserved number, this repeats the order that has just been carried out.
	 */
	for (uint64_t number = 0; number < 256; number++)
		CHECK_EQ(STUB_CALL(SYS_mmap, page, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, number),
			 -EPERM);
	CHECK_EQ(STUB_CALL(SYS_mremap, page, PAGE, 2 * PAGE, MREMAP_MAYMOVE), -EPERM);
	CHECK_EQ(STUB_CALL(SYS_clone, FORK_FLAGS), -EPERM);
	CHECK_EQ(STUB_CALL(SYS_HELLO, 1, 1), -EPERM);
}

TEST(the_filter_ends_a_stub_that_asks_for_more)
{
	find_mailbox();
	const uint64_t page = (uint64_t)map_pages(1), box = (uint64_t)own_mailbox();
	const struct sys_args calls[] = {
		{ SYS_futex, { (uint64_t)board, FUTEX_WAKE, 1 } },
		{ SYS_futex, { box + sizeof(uint32_t), FUTEX_WAKE, 1 } },
		{ SYS_futex, { box, FUTEX_REQUEUE, 0, 1, (uint64_t)board } },
		{ SYS_futex, { page, FUTEX_UNLOCK_PI_PRIVATE } },
		{ SYS_openat, { AT_FDCWD, (uint64_t) "." } },
		{ SYS_fstat, { STDIN_FILENO, page } },
		{ SYS_mmap, { page, PAGE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED } },
		{ SYS_madvise, { box, PAGE, MADV_REMOVE } },
		{ SYS_clock_gettime, { CLOCK_PROCESS_CPUTIME_ID, page } },
		{ SYS_clone, { FORK_FLAGS | CLONE_NEWUSER } },
		{ SYS_mmap,
		  { page, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED | MAP_HUGETLB, BAD_FD } },
		{ __X32_SYSCALL_BIT | SYS_sched_yield },
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		DIES_OF(SIGKILL)
			call_in_stub(&calls[i]);
}

/* Calls are left out, since random ones could do harm by right. */
static void scribble(struct mailbox *box)
{
	uint8_t *bytes = (uint8_t *)box;

	for (size_t i = offsetof(struct mailbox, report); i < offsetof(struct mailbox, window); i++)
		bytes[i] = (uint8_t)random();
	if (box->report.kind == REPORT_CALL || box->report.kind == REPORT_FAULT)
		box->report.kind = REPORT_INTERRUPT;
}

TEST(a_mailbox_full_of_noise_harms_nobody_else)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		for (int i = 0; i < 2000; i++) {
			scribble(own_mailbox());
			post(own_mailbox()->report);
		}
		fall_silent(1);
	}
	await_step(1);
	check_killable(pid);
}

enum {
	ALLOWED_FD = 100,
	DENIED_FD = 101
};

static void *rewrite_report(void *mailbox)
{
	volatile struct mailbox *box = mailbox;

	await_step(1);
	for (uint32_t i = 0; board->step == 1; i++) {
		box->report.arg[1] = i % 2 ? ALLOWED_FD : DENIED_FD;
		box->report.first_prefetched = -i;
	}
	board->step = 3;
	return NULL;
}

TEST(a_call_that_is_rewritten_meanwhile_runs_as_it_was_checked)
{
	find_mailbox();
	deny_argument(SYS_dup2, 1, DENIED_FD);
	start_thread(rewrite_report, own_mailbox());
	board->step = 1;
	for (int i = 0; i < 200; i++)
		post((struct report){ REPORT_CALL, .nr = SYS_dup2,
				      .arg = { STDIN_FILENO, i % 2 ? ALLOWED_FD : DENIED_FD } });
	board->step = 2;
	await_step(3);
	OK(close(ALLOWED_FD));
	FAILS(close(DENIED_FD), EBADF);
}

TEST(the_thread_page_carries_no_authority)
{
	find_mailbox();
	write_file("secret", "text");
	OK(chmod("secret", 0600));
	become_user(NOBODY);
	own_mailbox()->page.uid = own_mailbox()->page.euid = 0;
	FAILS(open("secret", O_RDONLY), EACCES);
	FAILS(setuid(0), EPERM);
}

TEST(a_stub_that_passes_the_turn_in_silence_can_be_killed)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		while (!(own_mailbox()->turn & TURN_ASLEEP))
			nap();
		nap();
		own_mailbox()->turn = 0;
		fall_silent(1);
	}
	await_step(1);
	check_killable(pid);
}

TEST(a_fatal_signal_ends_a_stub_that_never_answers)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid)
		fall_silent(1);
	await_step(1);
	OK(kill(pid, SIGTERM));
	WAIT_SIGNAL(pid, SIGTERM);
}

TEST(the_limit_on_cpu_time_ends_a_stub_that_never_answers)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		for (board->step = 1;;)
			STUB_CALL(SYS_sched_yield, 0);
	}
	await_step(1);
	OK(prlimit(pid, RLIMIT_CPU, &(struct rlimit){ 0, 0 }, NULL));
	WAIT_SIGNAL(pid, SIGKILL);
}

TEST(a_stub_that_ignores_an_order_holds_up_nobody)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		post((struct report){ REPORT_CALL, .nr = SYS_fork });
		fall_silent(1);
	}
	await_step(1);
	CHECK_CONTAINS(read_file(format("/proc/%d/maps", pid)), "[stack]");
	EXITS_WITH(0)
		map_pages(1);
	check_killable(pid);
}

TEST(a_stub_that_ignores_interrupts_does_not_hold_up_a_barrier)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid)
		fall_silent(1);
	await_step(1);
	nap();
	OK(syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0));
	check_killable(pid);
}

static NORETURN void stall_in_execve(void)
{
	static char *argv[] = { "program", "--helper", "nothing", NULL };

	hold_robust_lock();
	const struct sys_args *order = post((struct report){
		REPORT_CALL, .nr = SYS_execve, .arg = { (uint64_t)argv[0], (uint64_t)argv } });

	board->result = (long)order->nr;
	board->step = 1;
	await_step(2);
	post((struct report){ REPORT_DONE, .arg = { order->arg[1], 1 } });
	fall_silent(3);
}

HELPER(nothing)
{
}

TEST(a_tracer_that_attaches_late_in_execve_gains_no_privilege)
{
	pid_t pid;

	find_mailbox();
	CHECK_EQ(system(format("cp %s program && chmod 4755 program", test_program)), 0);
	become_user(NOBODY);
	OK(prctl(PR_SET_DUMPABLE, 1));
	SPAWN(pid)
		stall_in_execve();
	await_step(1);
	CHECK_EQ(board->result, ORDER_EXCHANGE);
	OK(ptrace(PTRACE_SEIZE, pid, 0, 0));
	board->step = 2;
	WAIT_SIGNAL(pid, SIGKILL);
}

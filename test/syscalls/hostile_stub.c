/*
 * A guest that runs the stub's instructions for itself, and speaks to the Sentry in the stub's
 * place. It must gain nothing, hold up nobody else, and die when it is killed.
 */
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

#include "sentry/platform/stub/mailbox.h"
#include "test/syscalls/harness.h"

#define STUB_CALL(nr, ...) call_in_stub(&(struct sys_args){ nr, { __VA_ARGS__ } })
#define FORK_FLAGS (CLONE_PARENT | CLONE_FILES | SIGCHLD)

/* What the processes of a test tell each other without a system call. */
struct board {
	_Atomic int step;
	uint64_t token[2];
	long result;
	_Atomic long beats;
};

static const void *instruction;
static struct board *board;

static struct mailbox *own_mailbox(void)
{
	struct mailbox *box;

	__asm__ volatile("rdgsbase %0" : "=r"(box));
	return box;
}

static void find_stub(void)
{
	if (!own_mailbox())
		SKIP("only the trap platform's stub makes host calls for itself");
	instruction =
		memmem((void *)STUB_CODE, STUB_TEXT_SIZE, "\x0f\x05\xc3", 3); /* syscall; ret */
	CHECK(instruction);
	board = map_shared(sizeof(*board));
}

static long call_in_stub(const struct sys_args *call)
{
	register uint64_t r10 __asm__("r10") = call->arg[3], r8 __asm__("r8") = call->arg[4],
			      r9 __asm__("r9") = call->arg[5];
	long result;

	__asm__ volatile("sub $128, %%rsp; call *%%rbx; add $128, %%rsp"
			 : "=a"(result)
			 : "0"(call->nr), "D"(call->arg[0]), "S"(call->arg[1]), "d"(call->arg[2]),
			   "r"(r10), "r"(r8), "r"(r9), "b"(instruction)
			 : "rcx", "r11", "memory");
	return result;
}

static void nap(void)
{
	uint32_t word = 0;

	STUB_CALL(SYS_futex, (uint64_t)&word, FUTEX_WAIT_PRIVATE, 0,
		  (uint64_t) & (struct timespec){ .tv_nsec = 1000000 });
}

static void await_step(int step)
{
	while (board->step < step)
		nap();
}

/* An interrupt that lands in the stub is left for the stub's way out, which this never takes. */
static NORETURN void fall_silent(int step)
{
	uint32_t word = 0;

	for (board->step = step;;)
		STUB_CALL(SYS_futex, (uint64_t)&word, FUTEX_WAIT_PRIVATE);
}

static void pass_turn(struct mailbox *box)
{
	box->turn = 0;
	STUB_CALL(SYS_futex, (uint64_t)&box->turn, FUTEX_WAKE, 1);
}

/* Returns the orders of the command that answers it. */
static const void *post(struct report report)
{
	struct mailbox *box = own_mailbox();

	box->report = report;
	pass_turn(box);
	while (!(box->turn & TURN_STUB))
		nap();
	return box->window + box->command.results_end;
}

static void check_killable(pid_t pid)
{
	OK(kill(pid, SIGKILL));
	WAIT_SIGNAL(pid, SIGKILL);
}

TEST(the_gate_refuses_what_was_not_ordered)
{
	find_stub();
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
	find_stub();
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
		{ SYS_getpid },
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

	find_stub();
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

TEST(the_thread_page_carries_no_authority)
{
	find_stub();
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

	find_stub();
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

TEST(a_stub_that_ignores_an_order_holds_up_nobody)
{
	pid_t pid;

	find_stub();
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

	find_stub();
	SPAWN(pid)
		fall_silent(1);
	await_step(1);
	nap();
	OK(syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0));
	check_killable(pid);
}

static NORETURN void fork_with_a_borrowed_pid(void)
{
	const struct clone_order *order = post((struct report){ REPORT_CALL, .nr = SYS_fork });

	memcpy(board->token, order->token, sizeof(board->token));
	board->step = 1;
	await_step(3);
	long child = call_in_stub(&order->call);

	if (!child)
		STUB_CALL(SYS_exit, 0);
	post((struct report){ REPORT_DONE, .arg = { (uint64_t)child } });
	board->result = own_mailbox()->command.kind;
	fall_silent(4);
}

/* That pid is free, and the host could give it to a thread of the Sentry. */
TEST(a_token_shown_by_a_process_that_is_gone_makes_no_child)
{
	pid_t parent, lender;

	find_stub();
	SPAWN(lender) {
		await_step(1);
		CHECK_EQ(STUB_CALL(SYS_HELLO, board->token[0], board->token[1]), 0);
	}
	SPAWN(parent)
		fork_with_a_borrowed_pid();
	CHECK_EQ(wait4(lender, NULL, 0, &(struct rusage){ 0 }),
		 lender); /* the host's reaping too */
	board->step = 3;
	await_step(4);
	CHECK_EQ(board->result, COMMAND_CLONE);
	check_killable(parent);
}

static NORETURN void fork_a_stray(void)
{
	const struct clone_order *order = post((struct report){ REPORT_CALL, .nr = SYS_fork });

	if (call_in_stub(&order->call))
		fall_silent(1);
	for (;; nap())
		board->beats++;
}

TEST(a_child_that_shows_no_token_dies_after_its_parent)
{
	pid_t pid;

	find_stub();
	SPAWN(pid)
		fork_a_stray();
	while (!board->beats)
		nap();
	check_killable(pid);
	for (long seen = 0; seen != board->beats; sleep_ms(100))
		seen = board->beats;
}

/* On its way out of the old program, the Sentry has the stub mark this lock. */
static void hold_robust_lock(void)
{
	static struct robust_list_head head;
	static uint32_t word;

	word = (uint32_t)gettid();
	head = (struct robust_list_head){ { &head.list }, 0, (struct robust_list *)&word };
	OK(syscall(SYS_set_robust_list, &head, sizeof(head)));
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

	find_stub();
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

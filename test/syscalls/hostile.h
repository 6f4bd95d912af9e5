/*
 * For a guest that runs the stub's instructions for itself, and speaks to the Sentry in the stub's
 * place. It must gain nothing, hold up nobody else, and die when it is killed.
 */
#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/utsname.h>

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

static inline struct mailbox *own_mailbox(void)
{
	struct mailbox *box;

	__asm__ volatile("rdgsbase %0" : "=r"(box));
	return box;
}

static inline void find_stub(void)
{
	struct utsname names;

	OK(uname(&names));
	if (!strstr(names.release, "redoubt"))
		SKIP("Linux has no stub");
	instruction =
		memmem((void *)STUB_CODE, STUB_TEXT_SIZE, "\x0f\x05\xc3", 3); /* syscall; ret */
	CHECK(instruction);
	board = map_shared(sizeof(*board));
}

static inline void find_mailbox(void)
{
	if (!own_mailbox())
		SKIP("only the trap platform's stub makes host calls for itself");
	find_stub();
}

static inline long call_in_stub(const struct sys_args *call)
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

static inline void nap(void)
{
	uint32_t word = 0;

	STUB_CALL(SYS_futex, (uint64_t)&word, FUTEX_WAIT_PRIVATE, 0,
		  (uint64_t) & (struct timespec){ .tv_nsec = 1000000 });
}

static inline void await_step(int step)
{
	while (board->step < step)
		nap();
}

/* An interrupt that lands in the stub is left for the stub's way out, which this never takes. */
static inline NORETURN void fall_silent(int step)
{
	uint32_t word = 0;

	for (board->step = step;;)
		STUB_CALL(SYS_futex, (uint64_t)&word, FUTEX_WAIT_PRIVATE);
}

static inline void pass_turn(struct mailbox *box)
{
	box->turn = 0;
	STUB_CALL(SYS_futex, (uint64_t)&box->turn, FUTEX_WAKE, 1);
}

/* Returns the orders of the command that answers it. */
static inline const void *post(struct report report)
{
	struct mailbox *box = own_mailbox();

	box->report = report;
	pass_turn(box);
	while (!(box->turn & TURN_STUB))
		nap();
	return box->window + box->command.results_end;
}

static inline NORETURN void run_flat_out(void)
{
	for (;;)
		board->beats++;
}

/* Until nothing has counted a beat for a while. */
static inline void await_stillness(void)
{
	for (long seen = 0; seen != board->beats; sleep_ms(100))
		seen = board->beats;
}

/* On its way out of a program, the Sentry has the stub mark this lock. */
static inline void hold_robust_lock(void)
{
	static struct robust_list_head head;
	static uint32_t word;

	word = (uint32_t)gettid();
	head = (struct robust_list_head){ { &head.list }, 0, (struct robust_list *)&word };
	OK(syscall(SYS_set_robust_list, &head, sizeof(head)));
}

static inline void check_killable(pid_t pid)
{
	OK(kill(pid, SIGKILL));
	WAIT_SIGNAL(pid, SIGKILL);
}

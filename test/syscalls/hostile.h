/*
 * For a guest that runs the stub's instructions for itself, and speaks to the Sentry in the stub's
 * place. It must gain nothing, hold up nobody else, and die when it is killed.
 */
#pragma once

#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

#include "sentry/platform/stub/mailbox.h"
#include "test/syscalls/harness.h"

#define STUB_CALL(nr, ...) call_in_stub(&(struct sys_args){ nr, { __VA_ARGS__ } })
#define FORK_FLAGS (CLONE_PARENT | CLONE_FILES | SIGCHLD)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define FREE_ADDRESS UINT64_C(0x100000000000)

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
	instruction = (const void *)STUB_BYPASS_LAYOUT;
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

/* Makes a call, and says that it has carried out the orders that come of it. */
static inline void call_and_disobey(struct report call)
{
	const struct command *command = &own_mailbox()->command;

	post(call);
	while (command->kind == COMMAND_ORDERS)
		post((struct report){ REPORT_DONE, .arg = { 0, command->order_count } });
}

static inline void pretend_to_unmap(void *start, size_t size)
{
	call_and_disobey(
		(struct report){ REPORT_CALL, .nr = SYS_munmap, .arg = { (uint64_t)start, size } });
	FAILS(msync(start, PAGE, MS_ASYNC), ENOMEM);
}

static inline void pretend_to_map(void *start, size_t size)
{
	call_and_disobey((struct report){
		REPORT_CALL, .nr = SYS_mmap,
		.arg = { (uint64_t)start, size, READ_WRITE, ANONYMOUS | MAP_FIXED } });
	OK(msync(start, PAGE, MS_ASYNC));
}

static inline long map_unasked(uint64_t address, uint64_t size, uint64_t prot)
{
	return STUB_CALL(SYS_mmap, address, size, prot, ANONYMOUS | MAP_FIXED);
}

static inline long discard_unasked(void *page)
{
	instruction = (const void *)STUB_BYPASS_DISCARD;

	long result = STUB_CALL(SYS_madvise, (uint64_t)page, PAGE, MADV_DONTNEED);

	instruction = (const void *)STUB_BYPASS_LAYOUT;
	return result;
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

/* By a seccomp filter, with EPERM. */
static inline void deny_argument(uint32_t nr, uint32_t index, uint32_t value)
{
	struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, nr, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[index])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		 &(struct sock_fprog){ ARRAY_SIZE(program), program }));
}

static inline void check_killable(pid_t pid)
{
	OK(kill(pid, SIGKILL));
	WAIT_SIGNAL(pid, SIGKILL);
}

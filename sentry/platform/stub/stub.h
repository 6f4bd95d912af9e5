/*
 * The stub: our code in the guest's address space. It has no C library, no data of its own outside
 * the mailbox, and never touches the FPU, which holds the guest's state throughout.
 *
 * Nothing here is a defence. The guest can run any of it with any registers, so the stub's filter
 * and the Sentry's checks assume that it does.
 */
#pragma once

#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "sentry/platform/stub/mailbox.h"

static inline long host_call(uint64_t nr, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
			     uint64_t e, uint64_t f)
{
	register uint64_t r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	long result;

	__asm__ volatile("syscall"
			 : "=a"(result)
			 : "0"(nr), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return result;
}

/* entry.S */

/* Returns to the guest with the mailbox's registers; after a call, rcx and r11 may be lost. */
NORETURN void leave_after_call(struct mailbox *box);
NORETURN void leave_exactly(struct mailbox *box);
extern const char leave_begin[], leave_end[];

/* Carries on with stub code that a host signal interrupted. */
NORETURN void resume_frame(const struct regs *regs);

/* Guest memory may fault: between these labels a fault jumps to guest_access_failed. */
extern const char guest_access_begin[], guest_access_end[], guest_access_failed[];

/* Each returns -EFAULT after a fault. */
long guest_copy(void *dst, const void *src, size_t len);
long guest_copy_string(void *dst, const void *src, size_t room); /* the bytes copied */
long guest_zero(void *dst, size_t len);
long guest_touch(void *page, size_t len, bool write);
long guest_exchange(void *word, uint32_t expected, uint32_t desired); /* the old value */

/* Makes a host call at one of the bypasses. */
long call_at(uint64_t bypass, const struct sys_args *call);

/* A futex wait that is -EINTR if the mailbox's `interrupt` is set before it sleeps. */
long futex_unless_interrupted(struct mailbox *box, const struct sys_args *call);
extern const char futex_begin[], futex_end[], futex_interrupted[];

/* Returns in the parent. The child carries on in on_birth(), on its own slot's stack. */
long clone_as_ordered(const struct clone_order *order);

/* main.c: called from entry.S */
NORETURN void on_call(struct mailbox *box);
NORETURN void on_interrupt(struct mailbox *box);
NORETURN void on_signal(int signal, const siginfo_t *info, const ucontext_t *frame);
NORETURN void on_birth(struct mailbox *box, bool forked);
NORETURN void on_start(struct mailbox *box);

/* handoff.c: posts the report that is in the mailbox; waits for a command. */
void post_report(struct mailbox *box);
void await_command(struct mailbox *box);

/* commands.c: obeys commands until one says to resume. */
NORETURN void obey(struct mailbox *box, bool after_call);
void fpu_save(struct mailbox *box);
void fpu_load(const void *state);
long thread_time(void);

/* prefetch.c: copies in what the call reads, and notes the lengths in the report. */
void prefetch_arguments(struct mailbox *box, const struct sys_args *call, struct report *report);

/* shortcuts.c */
enum answer {
	ANSWER_NONE,
	ANSWER_GIVEN,
	ANSWER_GIVEN_SIGNAL_DUE,
	ANSWER_CUT_SHORT,
};

/* If it is given, the answer is in rax. */
enum answer answer_locally(struct mailbox *box);

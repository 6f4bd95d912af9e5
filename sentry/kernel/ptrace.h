/*
 * ptrace(2), as the rest of the kernel meets it. `t->ptrace` is set while a task is traced, and a
 * hook is called only then unless it says otherwise. Hooks run on the task's own thread.
 *
 * A tracee stops inside a hook, leaving copies of its registers for the tracer. When it ends, the
 * record outlives it until the tracer has waited; only then does the parent of a process
 * learn of its end.
 */
#pragma once

#include "sentry/kernel/wait.h"

/* In place of the container's dispatch: the call in `t->call`, and the stops around it. Yields. */
long ptrace_dispatch(struct task *t);

/* From the run loop: makes one stop that is due, job control's too; false if none was. Yields. */
bool ptrace_attend(struct task *t);

/* Shows the tracer a signal that was just taken. Returns the one to act on, or 0. Yields. */
int ptrace_filter_signal(struct task *t, struct abi_siginfo *info);

/* Takes a restored tracee out of its stop. True if that ends a call, with `*result`. Yields. */
bool ptrace_carry_on(struct task *t, struct ptrace *p, long *result);

/* The child has just been published. */
void ptrace_cloned(struct task *t, struct task *child, uint64_t flags, int exit_signal);

/* For any task that has executed a program: `former_leader` led its process before. */
void ptrace_executed(struct task *t, struct task *former_leader);

/* For any task, first thing as it exits: the exit stop, and the end of its own tracing. Yields. */
void ptrace_exiting(struct task *t);

/* A thread has ended; or, for a leader, the whole process has. Any thread. */
void ptrace_ended(struct task *t);

/* For any task. 1 with a report, 0 if a tracee may yet have one, else -ECHILD. */
MUST_USE int ptrace_wait(struct task *t, const struct wait_request *request,
			 struct wait_report *ret);

/*
 * SECCOMP_RET_TRACE, for any task. False if no tracer asks for the stop. Afterwards `t->call` is
 * what the tracer left; if its number is -1, the call's result is in the registers. Yields.
 */
bool ptrace_seccomp_stop(struct task *t, uint16_t data);

/* Any thread, and any task. The tracer is borrowed, or NULL. */
struct task *ptrace_tracer(const struct task *t);
bool ptrace_is_stopped(const struct task *t);

/* Whether a tracer, if there is one, may watch the task gain privilege. */
bool ptrace_allows_privilege(const struct task *t);

/* The system call. Yields. */
MUST_USE long ptrace_request(struct task *t, long request, pid_t pid, uint64_t address,
			     uint64_t data);

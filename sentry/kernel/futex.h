/*
 * The futexes that the Sentry serves: every operation without FUTEX_PRIVATE_FLAG, those that
 * inherit priority, and the ordinary private ones too once an address space has left the host's
 * futexes. This header has what the rest of the kernel needs; kernel/futex_ops.h has the
 * operations.
 */
#pragma once

#include "sentry/abi/address.h"

struct task;

/* In each task, as `futex`. All zeroes at clone and after exec. */
struct task_futex {
	gptr clear_child_tid; /* set_tid_address(), CLONE_CHILD_CLEARTID */
	gptr robust_list;
	bool awaited;  /* someone has waited for a lock that names it as the owner */
	bool released; /* it is exiting, and has given up the locks that it held */
};

/*
 * The task is leaving its address space, by exit or exec: marks its robust futexes, hands on those
 * that inherit priority, then clears and wakes `clear_child_tid`. Call it on the task's own thread
 * while it still has its id, `mm` and context. It yields only if another task could see the effect.
 */
void futex_release_task(struct task *t);

/*
 * Moves the private futexes of the task's address space into the Sentry for good: every task there
 * loses SHORTCUT_FUTEX, and those that wait on the host start their calls again. For a tracer or a
 * filter that must see the calls. Any thread; does not yield.
 */
void futex_end_shortcut(struct task *t);

/* As task_deadline(), but a wait that was moved here from the host ends when it was to. */
int64_t futex_deadline(struct task *t, int64_t duration);

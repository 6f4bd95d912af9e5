/*
 * Timers that send a signal: a process's three interval timers, and its POSIX timers. Whatever
 * reads or sets one that counts CPU time yields.
 */
#pragma once

#include "lib/writer.h"
#include "sentry/kernel/ticker.h"

/* `which` is an ITIMER_ constant, or the result is -EINVAL. `setting` may be NULL, to only read. */
MUST_USE int itimer_exchange(struct process *p, int which, const struct timer_setting *setting,
			     struct timer_setting *old);

/* Takes over the clock. `event` may be NULL. Returns the timer's id. */
MUST_USE int posix_timer_create(struct task *t, struct timebase *clock,
				const struct abi_sigevent *event);

MUST_USE int posix_timer_exchange(struct process *p, int id, const struct timer_setting *setting,
				  bool absolute, struct timer_setting *old);
MUST_USE int posix_timer_overrun(struct process *p, int id);
MUST_USE int posix_timer_delete(struct process *p, int id);

/* As /proc/PID/timers has them, with the numbers of `ns`. */
void posix_timers_describe(struct process *p, const struct pid_ns *ns, struct writer *w);

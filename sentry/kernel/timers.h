/*
 * A process's timers, as the life cycle sees them: the interval timers, POSIX timers and the watch
 * on RLIMIT_CPU.
 *
 * `process->timers` is NULL until one is needed, and a child starts with NULL. Nothing here yields.
 */
#pragma once

#include "lib/base.h"

struct process;

/* After RLIMIT_CPU was set, and when a process starts with the limits of another. */
MUST_USE int timers_limit_changed(struct process *p);

/*
 * Before a task runs guest code, if `p->timers` is set. Timers that count CPU time are not looked
 * at while every task sleeps, and this starts the looking again.
 */
void timers_resume(struct process *p);

/* Deletes the POSIX timers. Interval timers survive. */
void timers_exec(struct process *p);

/* When the last task exits. Frees `p->timers`. */
void timers_exit(struct process *p);

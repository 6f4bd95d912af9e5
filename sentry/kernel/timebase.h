/*
 * The clocks that a guest can name: those of the wall, and the CPU time of a process or a thread.
 */
#pragma once

#include "sentry/abi/timer.h"
#include "sentry/kernel/pid.h"

struct task;

/* Declare it `SCOPED(timebase) struct timebase clock = { 0 }`. */
struct timebase {
	int id;          /* a CLOCK_ id; with a `pid`, CPUCLOCK_ bits */
	struct pid *pid; /* a reference to whoever's CPU time it counts, or NULL */
};

/* -EINVAL if `t` has no such clock. */
MUST_USE int timebase_lookup(struct task *t, int id, struct timebase *ret);

/* The same for a clock to wait on: -EOPNOTSUPP if it can only be read. */
MUST_USE int timebase_lookup_waitable(struct task *t, int id, struct timebase *ret);

void timebase_drop(struct timebase *clock);

/* A CPU clock yields, and is -EINVAL once its task is gone. `clock` need not outlive the yield. */
MUST_USE int timebase_now(const struct timebase *clock, int64_t *ret);

int64_t timebase_resolution(const struct timebase *clock);

/* For a clock that counts no CPU time: its reading, and when clock_monotonic() will agree. */
int64_t wall_now(int id);
int64_t wall_to_monotonic(int id, int64_t time);

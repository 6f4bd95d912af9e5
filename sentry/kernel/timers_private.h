/* A process's timers, for timers.c and timers_object.c only. */
#pragma once

#include "sentry/abi/timer.h"
#include "sentry/kernel/signal.h"
#include "sentry/kernel/ticker.h"

enum {
	ITIMERS = 3
};

struct signal_timer {
	RB_ENTRY(signal_timer) link;
	int id, notify;
	struct process *process;
	struct pid *thread; /* a reference, with SIGEV_THREAD_ID */
	struct ticker ticker;
	struct sigentry entry;
	int overrun; /* as the last signal reported it */
};

struct process_timers {
	struct signal_timer itimers[ITIMERS];
	RB_HEAD(posix_timers, signal_timer) posix;
	int next_id;
	struct ticker limit;
	struct cpu_watch watch;
};

/* The POSIX timer after this one, or the first; or NULL. */
struct signal_timer *posix_timer_next(const struct process *p, struct signal_timer *timer);

/* An idle one, on no clock yet. NULL if the id is taken or memory is short. */
struct signal_timer *posix_timer_add(const struct task *maker, int id,
				     const struct abi_sigevent *event, struct pid *thread);

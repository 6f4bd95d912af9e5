/* Host threads of the Sentry: starting them, futexes, clocks and where they run. */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "lib/base.h"

/* Starts a detached thread with every signal blocked, and returns its host id. */
MUST_USE pid_t host_thread_start(void *(*body)(void *argument), void *argument);

/* `deadline` is on the host's monotonic clock, or FOREVER. False if it passed. */
bool host_futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t deadline);
void host_futex_wake(_Atomic uint32_t *word);

/* The same for a word that is shared with a stub. Waking wakes every waiter. */
void host_shared_wait(_Atomic uint32_t *word, uint32_t expected, int64_t deadline);
void host_shared_wake(_Atomic uint32_t *word);

/* Nanoseconds, on a clock that every host has. */
int64_t host_clock(clockid_t id);

/* On any other; or a negative errno. */
int64_t host_clock_if_any(clockid_t id);

/* The sandbox's number for a host processor, or -1 if the sandbox may not run there. */
int host_cpu_index(unsigned cpu);

/* The next host processor that the sandbox may run on, going round. */
unsigned host_cpu_after(unsigned cpu);

/* Each sets where a host thread may run; `tid` 0 is the caller. */
void host_run_on(pid_t tid, unsigned cpu);
void host_run_off(pid_t tid, unsigned cpu);
void host_run_anywhere(pid_t tid);

void host_yield(void);

/* For host_system_init(). */
MUST_USE int host_threads_init(void);

/* How many were asked for so far. */
uint64_t host_threads_started(void);

/* Starts a thread that ends at once, and returns its id: the newest that the host has given. */
MUST_USE pid_t host_thread_probe(void);

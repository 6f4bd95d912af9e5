/*
 * The kernel lock. Every Sentry thread but the gate holds it while it runs, so everything is
 * guarded by it unless a header says otherwise.
 *
 * It is dropped around every wait, hand-off, host I/O, gofer request and copy to or from the guest.
 * A function that may drop it is said to *yield*: across a call to one, keep references, not
 * borrowed pointers, and check again what you had checked.
 */
#pragma once

#include "lib/base.h"

void kernel_lock(void);
void kernel_unlock(void);

/* Yields, for long work: threads that wait for the lock get a turn. */
void kernel_give_way(void);

/* Evaluates a host call with the lock dropped. */
#define UNLOCKED(call) UNLOCKED_(call, UNIQUE(unlocked_))
#define UNLOCKED_(call, result)                                                                    \
	({                                                                                         \
		kernel_unlock();                                                                   \
		__auto_type result = (call);                                                       \
		kernel_lock();                                                                     \
		result;                                                                            \
	})

/*
 * Wakes a host futex when the lock is next dropped, so that the woken thread does not run straight
 * into it. The word need not outlive the call.
 */
void kernel_wake_later(_Atomic uint32_t *word);

/* The same for a thread that waits for data, which the hand-off may keep waiting a little. */
void kernel_wake_unhurried(_Atomic uint32_t *word);

/*
 * For the hand-off, which sends the calling thread's wakes itself, before it sleeps at the latest.
 * The count is 0 unless all of them are unhurried.
 */
void kernel_unlock_keeping_wakes(void);
unsigned kernel_wakes_that_can_wait(void);
void kernel_send_wakes(void);

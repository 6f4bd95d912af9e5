#include "sentry/sync/lock.h"

#include "sentry/abi/time.h"
#include "sentry/arch/cpu.h"
#include "sentry/host/thread.h"

enum {
	FREE,
	HELD,
	CONTENDED
};
enum {
	SPIN_TICKS = 8000,
	GIVE_WAY_NS = 200000,
	WAKES_DEFERRED = 16
};

static _Alignas(64) _Atomic uint32_t state;
static _Thread_local _Atomic uint32_t *wakes[WAKES_DEFERRED];
static _Thread_local unsigned wake_count, unhurried_count;

static bool try_lock(void)
{
	uint32_t expected = FREE;

	return atomic_compare_exchange_strong_explicit(&state, &expected, HELD,
						       memory_order_acquire, memory_order_relaxed);
}

static void lock_slowly(void)
{
	for (uint64_t start = cpu_ticks(); cpu_ticks() - start < SPIN_TICKS; cpu_relax()) {
		if (atomic_load_explicit(&state, memory_order_relaxed) == FREE && try_lock())
			return;
	}
	while (atomic_exchange(&state, CONTENDED) != FREE)
		host_futex_wait(&state, CONTENDED, FOREVER);
}

void kernel_lock(void)
{
	if (!try_lock())
		lock_slowly();
}

void kernel_unlock_keeping_wakes(void)
{
	if (atomic_exchange_explicit(&state, FREE, memory_order_release) == CONTENDED)
		host_futex_wake(&state);
}

void kernel_send_wakes(void)
{
	for (unsigned i = 0; i < wake_count; i++)
		host_futex_wake(wakes[i]);
	wake_count = unhurried_count = 0;
}

void kernel_unlock(void)
{
	kernel_unlock_keeping_wakes();
	kernel_send_wakes();
}

/* The lock is not fair: taken again at once, it would be gone before a waiter had woken. */
void kernel_give_way(void)
{
	bool wanted = state == CONTENDED;
	_Atomic uint32_t never = 0;

	kernel_unlock();
	if (wanted)
		host_futex_wait(&never, 0, host_clock(CLOCK_MONOTONIC) + GIVE_WAY_NS);
	kernel_lock();
}

void kernel_wake_later(_Atomic uint32_t *word)
{
	if (wake_count < WAKES_DEFERRED)
		wakes[wake_count++] = word;
	else
		host_futex_wake(word);
}

void kernel_wake_unhurried(_Atomic uint32_t *word)
{
	unhurried_count += wake_count < WAKES_DEFERRED;
	kernel_wake_later(word);
}

unsigned kernel_wakes_that_can_wait(void)
{
	return wake_count == unhurried_count ? wake_count : 0;
}

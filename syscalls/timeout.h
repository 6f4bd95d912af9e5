/* The timeouts of the calls that wait for descriptors or for completions. */
#pragma once

#include "sentry/kernel/copy.h"
#include "sentry/kernel/signal.h"
#include "sentry/kernel/task.h"

/* A negative count waits for ever. */
static inline int64_t timeout_from_ms(int ms)
{
	return ms < 0 ? FOREVER : ms * NS_PER_MS;
}

/* So does a null pointer. Yields. */
MUST_USE static inline int timeout_in(struct task *t, gptr timespec, int64_t *ret)
{
	*ret = FOREVER;
	return timespec.addr ? timespec_in(t, timespec, ret) : 0;
}

/* 0 for a call that does not wait. */
static inline int64_t timeout_deadline(struct task *t, int64_t timeout)
{
	return timeout && timeout != FOREVER ? task_deadline(t, timeout) : timeout;
}

/*
 * The result of a wait that Linux never restarts, not even after a stop, once it is interrupted.
 * Being brought to rest is no signal, and must go unnoticed.
 */
static inline int interrupted_for_good(const struct task *t)
{
	bool signalled = signal_pending(t) & ~signal_mask(t) || t->process->stop_signal;

	return signalled ? -EINTR : -ERESTARTNOHAND;
}

/* The guest's clocks, in nanoseconds. None of them needs the kernel lock. */
#pragma once

#include "sentry/abi/time.h"

/* Starts the guest's monotonic clocks, so that they do not tell the host's uptime. */
void clocks_start(void);

/* What is subtracted from the host's monotonic clocks; a whole number of seconds. */
int64_t clock_origin(void);

int64_t clock_monotonic(void);
int64_t clock_realtime(void);

/* Any of the clocks that count no CPU time, as the vDSO reads it; false for another id. */
bool clock_read(int id, int64_t *ret);
bool clock_resolution(int id, int64_t *ret);

static inline int64_t deadline_after(int64_t duration)
{
	return time_add(clock_monotonic(), duration);
}

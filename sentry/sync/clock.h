/* The guest's clocks, in nanoseconds. None of them needs the kernel lock. */
#pragma once

#include "sentry/abi/time.h"

/* Starts the guest's monotonic clocks, so that they do not tell the host's uptime. */
void clocks_start(void);

/* What is subtracted from the host's monotonic clocks. It may be negative. */
int64_t clock_origin(void);

/* For platform_advance_clocks(), which tells the stubs. */
void clocks_advance(int64_t duration);

/* A deadline on clock_monotonic(), as a time on the host's clock. */
int64_t clock_to_host(int64_t deadline);

int64_t clock_monotonic(void);
int64_t clock_realtime(void);

/* Any of the clocks that count no CPU time, as the vDSO reads it; false for another id. */
bool clock_read(int id, int64_t *ret);
bool clock_resolution(int id, int64_t *ret);

static inline int64_t deadline_after(int64_t duration)
{
	return time_add(clock_monotonic(), duration);
}

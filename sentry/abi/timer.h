/* Linux's layouts for timers and for adjusting the clock. */
#pragma once

#include "sentry/abi/time.h"

struct abi_itimerspec {
	struct abi_timespec interval, value;
};

struct abi_itimerval {
	struct abi_timeval interval, value;
};

struct abi_timezone {
	int32_t minutes_west, dst;
};

struct abi_sigevent {
	uint64_t value;
	int32_t signal, notify, tid;
	uint32_t padding[11];
};
_Static_assert(sizeof(struct abi_sigevent) == 64, "Linux x86-64 layout");

struct abi_timex {
	uint32_t modes, padding1;
	int64_t offset, freq, maxerror, esterror;
	int32_t status, padding2;
	int64_t constant, precision, tolerance;
	struct abi_timeval time;
	int64_t tick, ppsfreq, jitter;
	int32_t shift, padding3;
	int64_t stabil, jitcnt, calcnt, errcnt, stbcnt;
	int32_t tai, padding4[11];
};
_Static_assert(sizeof(struct abi_timex) == 208, "Linux x86-64 layout");

/* A negative clock id is ~pid << 3, with these in its low bits. */
enum {
	CPUCLOCK_PROF = 0,
	CPUCLOCK_VIRT = 1,
	CPUCLOCK_SCHED = 2,
	CPUCLOCK_KIND_MASK = 3,
	CPUCLOCK_THREAD = 4,
	CPUCLOCK_ID_SHIFT = 3,
};

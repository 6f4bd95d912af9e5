/* Linux's layouts for time. Inside the Sentry a time is a signed count of nanoseconds. */
#pragma once

#include "lib/base.h"

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SEC INT64_C(1000000000)

/* The deadline that never comes; sums of times saturate to it. */
#define FOREVER INT64_MAX

struct abi_timespec {
	int64_t sec, nsec;
};

struct abi_timeval {
	int64_t sec, usec;
};

static inline int64_t time_add(int64_t a, int64_t b)
{
	int64_t sum;

	return __builtin_add_overflow(a, b, &sum) ? (b < 0 ? INT64_MIN : FOREVER) : sum;
}

static inline bool timespec_valid(struct abi_timespec ts)
{
	return ts.sec >= 0 && ts.nsec >= 0 && ts.nsec < NS_PER_SEC;
}

/* `ts` is valid. */
static inline int64_t timespec_to_ns(struct abi_timespec ts)
{
	return ts.sec >= FOREVER / NS_PER_SEC ? FOREVER : ts.sec * NS_PER_SEC + ts.nsec;
}

static inline struct abi_timespec timespec_from_ns(int64_t ns)
{
	return (struct abi_timespec){ ns / NS_PER_SEC, ns % NS_PER_SEC };
}

static inline struct abi_timeval timeval_from_ns(int64_t ns)
{
	return (struct abi_timeval){ ns / NS_PER_SEC, ns % NS_PER_SEC / NS_PER_US };
}

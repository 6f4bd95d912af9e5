/* For a host call whose failure its caller could only answer by hanging, spinning or guessing. */
#pragma once

#include "lib/base.h"

/*
 * Yields the call's result, or minus one of the errnos that follow it. An interrupted call is made
 * again, and so for a while is one that met a shortage. Any other error ends the Sentry.
 */
#define INSIST(name, call, ...)                                                                    \
	({                                                                                         \
		static const int expected_[] = { 0, __VA_ARGS__ };                                 \
		unsigned shortages_ = 0;                                                           \
		long result_;                                                                      \
                                                                                                   \
		while ((result_ = errno_result(call)) < 0 &&                                       \
		       !is_among((int)-result_, expected_, ARRAY_SIZE(expected_)))                 \
			insist_after(name, (int)-result_, &shortages_);                            \
		result_;                                                                           \
	})

static inline bool is_among(int error, const int *errors, size_t count)
{
	while (count && errors[count - 1] != error)
		count--;
	return count;
}

/* Returns when the call is to be made again. */
__attribute__((cold)) void insist_after(const char *name, int error, unsigned *shortages);

/*
 * Errors that a person will read. A function records one line and returns its negative errno;
 * callers may put their context in front, and whoever faces the user prints the line. Each thread
 * has its own.
 *
 * System errors are worded in lower case, as runc's are: Docker picks its exit code from the text.
 */
#pragma once

#include "lib/base.h"

enum {
	ERROR_MESSAGE_MAX = 1024
};

/* Each returns `code`, a negative errno. error_system() appends what the code means. */
PRINTF(2, 3) int error_set(int code, const char *format, ...);
PRINTF(2, 3) int error_system(int code, const char *format, ...);
PRINTF(2, 3) int error_prefix(int code, const char *format, ...);

const char *error_message(void);

#define TRY_OR_(call, result, report, ...)                                                         \
	({                                                                                         \
		__auto_type result = (call);                                                       \
		if (result < 0) {                                                                  \
			report((int)result, __VA_ARGS__);                                          \
			return (int)result;                                                        \
		}                                                                                  \
		result;                                                                            \
	})

/* TRY, for a call that returns a bare errno; for one that has left a message; for the C library. */
#define TRY_AS(call, ...) TRY_OR_(call, UNIQUE(try_), error_system, __VA_ARGS__)
#define TRY_IN(call, ...) TRY_OR_(call, UNIQUE(try_), error_prefix, __VA_ARGS__)
#define TRY_LIBC(call, ...) TRY_AS((int)errno_result(call), __VA_ARGS__)

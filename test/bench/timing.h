/* What the benchmark's guest programs share. */
#pragma once

#include <err.h>
#include <stdlib.h>
#include <time.h>

#include "lib/base.h"

#define MUST(call) must((long)(call), #call)
#define IMAGE_FILE "/usr/include/linux/bpf.h"

enum {
	PAGE = 4096
};

static inline long must(long result, const char *call)
{
	if (result == -1)
		err(EXIT_FAILURE, "%s", call);
	return result;
}

static inline int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* A child that only waits for signals. */
#pragma once

#include "test/syscalls/harness.h"

static inline pid_t start_sleeper(void)
{
	pid_t child;

	SPAWN(child)
		for (;;)
			pause();
	return child;
}

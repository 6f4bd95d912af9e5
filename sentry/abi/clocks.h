/* The clocks that a vDSO serves, as sets of clock ids. */
#pragma once

#include <stdbool.h>
#include <time.h>

enum {
	CLOCKS_WALL = 1 << CLOCK_REALTIME | 1 << CLOCK_REALTIME_COARSE | 1 << CLOCK_TAI,
	CLOCKS_SINCE_BOOT = 1 << CLOCK_MONOTONIC | 1 << CLOCK_MONOTONIC_RAW |
			    1 << CLOCK_MONOTONIC_COARSE | 1 << CLOCK_BOOTTIME,
};

static inline bool clock_among(int id, unsigned set)
{
	return (unsigned)id <= CLOCK_TAI && (set >> id & 1);
}

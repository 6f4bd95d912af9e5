/* The few processor instructions that the Sentry and the stub use by name. */
#pragma once

#include <stdint.h>

static inline void cpu_relax(void)
{
	__builtin_ia32_pause();
}

/* A cheap clock for spinning, of a few ticks to the nanosecond. */
static inline uint64_t cpu_ticks(void)
{
	return __builtin_ia32_rdtsc();
}

/* Linux keeps the processor's number in the limit of this segment, for its own vDSO. */
static inline unsigned cpu_number(void)
{
	const unsigned segment = 15 * 8 + 3, number_mask = 0xfff;
	unsigned limit = 0;

	__asm__ volatile("lsl %1, %0" : "+r"(limit) : "r"(segment) : "cc");
	return limit & number_mask;
}

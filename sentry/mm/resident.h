/*
 * Calls about where pages are and what may happen to them; mm/layout.h says how they are used.
 * The host alone decides what stays in memory, so locking makes pages resident and keeps count.
 */
#pragma once

#include "sentry/mm/layout.h"

MUST_USE int mm_lock(const struct mm_caller *caller, uint64_t address, uint64_t length,
		     bool on_fault);
MUST_USE int mm_unlock(const struct mm_caller *caller, uint64_t address, uint64_t length);
MUST_USE int mm_lock_all(const struct mm_caller *caller, int flags);
MUST_USE int mm_unlock_all(const struct mm_caller *caller);

MUST_USE int mm_seal(const struct mm_caller *caller, uint64_t address, uint64_t length);

/* mbind(). The range may have holes only if the policy is the default, 0. */
MUST_USE int mm_set_policy(const struct mm_caller *caller, struct grange range, uint16_t policy);

enum {
	RESIDENCY_BATCH = 512
};

/* Sets a byte to 1 for each page that is in memory, else to 0. `pagemap` is a STUB_FILE_PAGEMAP. */
MUST_USE int pages_resident(int pagemap, uint64_t address, size_t count,
			    uint8_t ret[RESIDENCY_BATCH]);

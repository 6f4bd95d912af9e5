/*
 * RLIMIT_AS and RLIMIT_DATA against a hostile stub, for this directory only.
 *
 * Under either limit the stub's bypasses are closed, so it can only leave out an order, or deny
 * having carried one out. The list may then be far from the truth. So each order is taken to add as
 * much as it possibly could, and none to free anything. When that sum would pass a limit the host
 * is asked what the stub has, and if need be what it has in the order's range.
 */
#pragma once

#include "sentry/mm/layout.h"

/* Bytes, as the host counts them: all that is mapped, and what is private and writable. */
struct host_sizes {
	uint64_t total, writable;
};

struct reckoning {
	bool is_known, is_unknowable; /* the second, on a host that shows us no figures */
	struct host_sizes most;       /* that the stub can have */
};

/* For the flags of an order about a range with these mapping flags: a stack is no data. */
static inline int stack_mark(uint32_t flags)
{
	return flags & MAPPING_GROWSDOWN ? MAP_GROWSDOWN : 0;
}

/* Before an order, with the layout held: -ENOMEM if it must not be given. Yields. */
MUST_USE int reckon(const struct mm_caller *caller, const struct map_order *order);

/*
 * RLIMIT_AS and RLIMIT_DATA against a hostile stub, for this directory only.
 *
 * Under either limit the stub's bypasses are closed, so it can only leave out an order, or deny
 * having carried one out. Before each order the host's figures are compared with the list. While
 * they move together, the checks on the list are exact. Once they have not, the address space may
 * grow only as far as the host's figures allow. Nothing is killed, since a call that the host has
 * failed half way can have the same effect.
 */
#pragma once

#include "sentry/mm/layout.h"

/* Bytes, as the host counts them: all that is mapped, and what is private and writable. */
struct host_sizes {
	int64_t total, writable;
};

struct reckoning {
	struct host_sizes listed;
	struct host_sizes excess; /* of the host's figures, at the first look */
	bool has_begun, disagrees;
};

/* A mapping comes to be on the host, or with a `sign` of -1 leaves it. */
void reckoning_count(struct reckoning *r, const struct mapping *m, int sign);

/* Before an order, with the layout held: -ENOMEM if it must not be given. Yields. */
MUST_USE int reckon(const struct mm_caller *caller, const struct map_order *order);

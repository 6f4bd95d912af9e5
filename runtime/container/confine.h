/* For a process of the runtime's that stays with a sandbox. */
#pragma once

#include "lib/jail.h"

/* Gives up the host's files, every capability and all other descriptors, and installs the filter.
 */
MUST_USE int confine(const int *kept, size_t count, const struct sock_fprog *filter);

/* The same, but for the capabilities in the mask. */
MUST_USE int confine_with(uint64_t capabilities, const int *kept, size_t count,
			  const struct sock_fprog *filter);

/* For a process that has a thread to start in between. */
MUST_USE int confine_without_filter(const int *kept, size_t count);

/* Linux's layouts for robust lists and vectored futexes. */
#pragma once

#include "sentry/abi/address.h"

struct abi_robust_list {
	uint64_t first;
	int64_t word_offset; /* from an entry to its futex word */
	uint64_t pending;
};

struct abi_futex_waiter {
	uint64_t value;
	gptr address;
	uint32_t flags, reserved;
};

enum {
	ABI_FUTEX2_SIZE_U32 = 2,
	ABI_FUTEX2_PRIVATE = 128,
};

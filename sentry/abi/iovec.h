/* Linux's layout and limits for scattered I/O. */
#pragma once

#include "sentry/abi/address.h"

enum {
	ABI_IOV_MAX = 1024,
	MAX_RW_COUNT = 0x7ffff000 /* the most that one call moves */
};

struct abi_iovec {
	gptr base;
	uint64_t len;
};

/* Addresses in the guest. Only sentry/mm and the platform turn one into bytes. */
#pragma once

#include "lib/base.h"

#undef PAGE_SIZE
#define PAGE_SIZE UINT64_C(4096)

/* The guest's mappings lie in [GUEST_BOTTOM, GUEST_TOP). The platform owns what is above. */
#define GUEST_BOTTOM UINT64_C(0x10000)
#define GUEST_TOP UINT64_C(0x7ffb00000000)

/* It cannot be dereferenced, indexed or compared. */
typedef struct {
	uint64_t addr;
} gptr;

#define GPTR(address) ((gptr){ (uint64_t)(address) })

static inline gptr gptr_add(gptr base, uint64_t offset)
{
	return GPTR(base.addr + offset);
}

struct grange {
	uint64_t start, end; /* start <= end <= GUEST_TOP */
};

MUST_USE static inline int grange_of(gptr base, uint64_t count, size_t each, struct grange *ret)
{
	uint64_t len, end;

	if (__builtin_mul_overflow(count, each, &len) ||
	    __builtin_add_overflow(base.addr, len, &end) || end > GUEST_TOP)
		return -EFAULT;
	*ret = (struct grange){ base.addr, end };
	return 0;
}

static inline uint64_t grange_length(struct grange range)
{
	return range.end - range.start;
}

/* What the saver and the loader agree on. docs/snapshot-format.md describes it. */
#pragma once

#include "lib/base.h"

enum {
	VARINT_MAX = 10,
	VARINT_BITS = 7,
	VARINT_MORE = 1 << VARINT_BITS,
	TYPES_MAX = 256,
	TYPE_NAME_MAX = 64,
	END_OF_RECORDS = 0, /* in place of a type's number */
};

/* So that small negative numbers are short too. */
static inline uint64_t zigzag(int64_t value)
{
	return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline int64_t unzigzag(uint64_t value)
{
	return (int64_t)(value >> 1 ^ -(value & 1));
}

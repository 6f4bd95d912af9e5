/* A token bucket, which starts full. One with a `size` of 0 is no limit. */
#pragma once

#include "gofer/egress/loop.h"

struct bucket {
	double size, per_second;
	double used;
	int64_t when;
};

/* Negative while it is overdrawn. */
static inline double bucket_level(struct bucket *b)
{
	int64_t now = loop_now();

	b->used = MAX(b->used - (double)(now - b->when) / NS_PER_SECOND * b->per_second, 0.0);
	b->when = now;
	return b->size - b->used;
}

static inline bool bucket_take(struct bucket *b, size_t amount)
{
	if (b->size > 0 && bucket_level(b) < (double)amount)
		return false;
	b->used += (double)amount;
	return true;
}

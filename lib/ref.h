/* Reference counts. A lookup returns a reference; whoever drops the last destroys the object. */
#pragma once

#include <stdatomic.h>

#include "lib/base.h"

struct ref {
	_Atomic int64_t count; /* 64 bits: a guest cannot wrap it */
};

static inline void ref_init(struct ref *r)
{
	atomic_init(&r->count, 1);
}

static inline void ref_get(struct ref *r)
{
	BUG_ON(atomic_fetch_add_explicit(&r->count, 1, memory_order_relaxed) <= 0);
}

/* True when the caller held the last reference and must destroy the object. */
MUST_USE static inline bool ref_put(struct ref *r)
{
	int64_t before = atomic_fetch_sub_explicit(&r->count, 1, memory_order_acq_rel);

	BUG_ON(before <= 0);
	return before == 1;
}

static inline int64_t ref_count(const struct ref *r)
{
	return atomic_load_explicit(&r->count, memory_order_relaxed);
}

/*
 * Lays out a fresh address space for a new program, as Linux would. Nobody else can see it yet, so
 * the list runs ahead of the stub and the orders go in batches. After a failure, drop it whole.
 * Whatever can fail here may yield.
 */
#pragma once

#include "sentry/mm/layout.h"

struct image {
	struct mm_caller caller;
	uint64_t stack_top; /* the end of the stack's mapping */
	uint64_t pie_base;  /* where a position-independent program goes */
	uint64_t brk_gap;
	size_t count;
	struct map_order orders[24];
};

void image_begin(struct image *image, const struct mm_caller *caller, bool randomised);

/* `used` is how much the initial stack takes. */
MUST_USE int image_map_stack(struct image *image, uint64_t used, bool executable);

/* A free range among the libraries. `alignment` is a power of two. */
MUST_USE int image_find_room(const struct image *image, uint64_t len, uint64_t alignment,
			     uint64_t *ret);

/* A private mapping of whole pages, over whatever is there; `file` may be NULL. */
MUST_USE int image_map(struct image *image, struct grange range, int prot, struct mappable *file,
		       uint64_t offset);
MUST_USE int image_zero(struct image *image, struct grange range);

/* Starts the heap somewhere above `address`. */
void image_set_break(struct image *image, uint64_t address);

MUST_USE int image_flush(struct image *image);

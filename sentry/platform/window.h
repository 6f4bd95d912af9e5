/*
 * The Sentry's account of a data window: what the stub prefetched into it, and which results wait
 * there to be stored. The bytes are shared with the guest; every offset and length here is ours.
 */
#pragma once

#include "sentry/platform/platform.h"

enum {
	WINDOW_RESULTS_MAX = 24
};

struct window_part {
	uint64_t address;
	uint32_t offset, length;
};

struct window {
	uint8_t *bytes; /* NULL if the platform has none */
	struct window_part fetched[PREFETCH_PER_CALL];
	uint32_t results_start, results_end;
	uint32_t result_count;
	struct window_part results[WINDOW_RESULTS_MAX];
};

/* A new report has come, with these prefetched parts, of which the second follows the first. */
void window_refill(struct window *w, const struct window_part fetched[PREFETCH_PER_CALL]);

/* The stub has been told to store the waiting results. */
void window_results_sent(struct window *w);

/* Where a command may put its orders. There is always room for ORDERS_MAX of them. */
void *window_tail(struct window *w);

/* Guest memory is about to change in ways that we do not follow. */
void window_forget(struct window *w);

/*
 * A space's patched call sites. Other threads may be running the code while it changes, so it
 * changes a byte at a time behind one that faults, and such a fault is steered to the trampoline.
 *
 * A trampoline is never reused, and its record stays as long as its area does: a thread may be
 * inside it, or waiting to return to it, long after the site was restored.
 */
#pragma once

#include "sentry/platform/platform.h"
#include "sentry/platform/trap/sites.h"
#include "sentry/sync/mutex.h"

struct patches {
	struct site *sites;
	size_t count;
	uint64_t areas[PATCH_AREAS_MAX]; /* 0: none */
	uint64_t generation;             /* counts restored sites */
	bool forbidden;
	struct mutex changing;
};

MUST_USE int patches_copy(struct patches *copy, const struct patches *from);
void patches_free(struct patches *p);

/* The ops of the same purpose in platform.h. */
MUST_USE int patch_site(struct context *c, uint64_t call, uint64_t new_area);
void unpatch_range(struct space *s, struct grange range);
void patches_show_original(struct space *s, uint64_t address, uint8_t *bytes, size_t len);

/* Restores every site, for good. Yields if there is one. */
void patches_forbid(struct space *s);

/* Between the addresses that the guest knows and the ones that it really runs at. */
uint64_t patches_original_address(const struct patches *p, uint64_t address);
uint64_t patches_resume_address(const struct patches *p, uint64_t address);

/* Whether a fault at `*address`, in a run begun at `generation`, is our doing; if so, where to go.
 */
bool patches_explain_fault(const struct patches *p, uint64_t generation, uint64_t *address);

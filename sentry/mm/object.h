/*
 * An address space in a snapshot. Its private pages go to a file of its own, since a mapping grants
 * the whole file; pages that were never touched, are zero or are still their file's are left out.
 *
 * Loading gives an address space with no space and no mapping. mm_revive() adds both.
 */
#pragma once

#include "sentry/mm/mm.h"
#include "sentry/snapshot/object.h"

/* The parts of a record. The executable is the caller's to save. Saving the mappings yields. */
void save_mm_head(struct saver *s, const struct mm *mm);
MUST_USE int save_mappings(struct saver *s, struct mm *mm, struct stub *stub);

MUST_USE int load_mm_head(struct loader *l, struct mm **ret);
MUST_USE int load_mappings(struct loader *l, struct mm *mm,
			   struct mappable *(*load_mappable)(struct loader *l));

/* On the thread that drives `c`, a fresh context, while the loader lasts. Yields. */
MUST_USE int mm_revive(struct mm *mm, struct context *c);

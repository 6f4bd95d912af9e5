/*
 * The ranges that show a snapshot's pages, for this directory only. Each is a private mapping of
 * the snapshot's file on the host, laid over what the list says is there. So the host must be asked
 * neither to discard such a range, which would bring the file's bytes back, nor to move or grow it.
 *
 * An address space has two such lists. `restored` has those that still hold the snapshot's bytes,
 * and perhaps more. `once_restored` forgets none, since a hostile stub may have kept any: it
 * decides what the host is asked, and the stub's BYPASS_DISCARD is closed.
 */
#pragma once

#include "sentry/mm/layout.h"

/* All zeroes is none. */
struct restored {
	struct grange *ranges; /* in order, and apart */
	size_t count;
};

/* The first listed part of `range`; empty if there is none. */
struct grange restored_within(const struct restored *r, struct grange range);

static inline bool restored_touches(const struct restored *r, struct grange range)
{
	return r->count && restored_within(r, range).end;
}

MUST_USE int restored_copy(struct restored *copy, const struct restored *from);
void restored_forget(struct restored *r, struct grange range);

/* Each yields, with the layout held. This has the host map `m` afresh, dropping what was there. */
MUST_USE int map_afresh(const struct mm_caller *caller, const struct mapping *m);

/* MADV_DONTNEED or MADV_FREE, for any mapping. The parts that were once restored are mapped afresh.
 */
MUST_USE int restored_discard(const struct mm_caller *caller, struct mapping m, int advice);

/* Maps `to` and copies the pages of `from` there, which it then unmaps, or if `keep` empties. */
MUST_USE int restored_move(const struct mm_caller *caller, const struct mapping *from,
			   const struct mapping *to, bool keep);

/* Asks for the size of page that its flags name, if any. */
bool order_for_page_size(const struct mapping *m, struct map_order *ret);
bool page_is_zero(const void *page);

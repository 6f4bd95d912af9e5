/*
 * The ranges that show a snapshot's pages, for this directory only. Each is a private mapping of
 * the snapshot's file on the host, laid over what the list says is there. So the host must be asked
 * neither to discard such a range, which would bring the file's bytes back, nor to move or grow it.
 *
 * A range may stay listed after it has become ordinary memory; that costs only time. One that was
 * unmapped has *lapsed*: it stays in `once_restored` until the host confirms that it has gone,
 * since a hostile stub may have kept it. For the same reason that stub's BYPASS_DISCARD is closed.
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

/* Once the snapshot is mapped, and before guest code runs. Yields. */
MUST_USE int restored_guard(struct mm *mm, struct context *c);

/*
 * Each yields, with the layout held. This comes before a range is discarded, moved or grown, and is
 * -ENOMEM if a lapsed one may be there still.
 */
MUST_USE int restored_settle(struct mm *mm, struct grange range);

/* Has the host map `m` afresh, dropping what was there. */
MUST_USE int map_afresh(const struct mm_caller *caller, const struct mapping *m);

/* MADV_DONTNEED or MADV_FREE, for any mapping. Its listed parts are mapped afresh. */
MUST_USE int restored_discard(const struct mm_caller *caller, struct mapping m, int advice);

/* Maps `to` and copies the pages of `from` there, which it then unmaps, or if `keep` empties. */
MUST_USE int restored_move(const struct mm_caller *caller, const struct mapping *from,
			   const struct mapping *to, bool keep);

/* Asks for the size of page that its flags name, if any. */
bool order_for_page_size(const struct mapping *m, struct map_order *ret);
bool page_is_zero(const void *page);

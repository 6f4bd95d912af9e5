/*
 * The inside of an address space, for this directory only.
 *
 * A change of layout holds `layout` and goes in three steps: whatever can fail in the Sentry
 * (splitting, allocating), then the order to the stub, then an edit of the list that cannot fail.
 * While `layout` is held, nodes stay valid across yields.
 */
#pragma once

#include "lib/ref.h"
#include "sentry/mm/layout.h"
#include "sentry/mm/loans.h"
#include "sentry/mm/reckoning.h"
#include "sentry/mm/restored.h"
#include "sentry/mm/tree.h"
#include "sentry/sync/mutex.h"

/* How things were before the last parting order. An empty range: it changed nothing here. */
struct undo {
	struct grange range;
	struct mapping replaced; /* it holds no reference to its file */
	uint64_t brk;
};

struct mm {
	struct ref ref;
	struct ref watchers; /* who keep only this structure; all of `ref` counts as one */
	struct space *space;
	struct mutex layout;
	struct vma *root;
	size_t count;
	struct mm_sizes sizes;
	struct reckoning reckoning;
	uint64_t shared_writable; /* bytes */
	uint64_t mmap_base;       /* addresses are picked downwards from here */
	uint32_t future_flags;    /* what mlockall(MCL_FUTURE) adds to new mappings */
	bool has_fork_advice;
	bool fork_unfinished, inherits_cushion; /* for mm_finish_fork() */
	bool futexes_in_sentry;
	bool unpatched; /* for good */
	struct mm_program program;
	struct mm_executable executable;
	struct restored restored, once_restored;
	struct host_file snapshot; /* of pages, as the host's list of mappings names it */
	struct loans loans[LOAN_KINDS];
	struct undo undo;
	struct {
		const struct mappable *file; /* only compared */
		int fd;
		struct grange range;
	} last_mapped;
	struct mm_plan *plan; /* a heap block, from loading a snapshot until mm_revive() */
};

/* One with no space yet. */
MUST_USE int mm_allocate(struct mm **ret);

/* In an entry of the host's `pagemap`. */
#define PAGEMAP_PRESENT BIT(63)
#define PAGEMAP_SWAPPED BIT(62)
#define PAGEMAP_OF_FILE BIT(61)

#define WHOLE_SPACE ((struct grange){ 0, GUEST_TOP })
#define MAPPING_ANY_LOCK (MAPPING_LOCKED | MAPPING_LOCKED_ON_FAULT)

static inline struct grange grange_common(struct grange a, struct grange b)
{
	return (struct grange){ MAX(a.start, b.start), MIN(a.end, b.end) };
}

/* A node that is in no tree. It takes a reference to the file. */
MUST_USE int vma_create(const struct mapping *mapping, struct vma **ret);
void vma_destroy(struct vma *v);

DEFINE_DROP(vma, vma_destroy)

/* The part of a mapping from `start` on. */
struct mapping mapping_from(const struct mapping *m, uint64_t start);

/* Whether a store could reach its file, after mprotect() if not now. */
bool mapping_may_write_file(const struct mapping *m);

/* Whether RLIMIT_DATA counts it. */
bool mapping_is_data(const struct mapping *m);

/* The first mapping that the guest can see in [from, end), or NULL. */
struct vma *list_next(const struct mm *mm, uint64_t from, uint64_t end);

#define FOR_EACH_VMA(v, mm, span)                                                                  \
	for (struct vma *v = list_next(mm, (span).start, (span).end); v;                           \
	     v = list_next(mm, v->is.range.end, (span).end))

/* What the guest has in a range. */
struct survey {
	uint64_t mapped, data, locked; /* bytes */
	uint64_t first_hole;           /* the range's end if it has none */
	uint32_t flags;                /* of any mapping */
};

struct survey list_survey(const struct mm *mm, struct grange range);

/* Whether a range, patch areas apart, is free and clear of the guard below a stack. */
bool list_is_free(const struct mm *mm, struct grange range);

/* Makes the ends of a range the ends of mappings. list_merge() undoes it. */
MUST_USE int list_split(struct mm *mm, struct grange range);
void list_merge(struct mm *mm, struct grange range);

/* The node's range is free. The list takes it, and may merge it away. */
void list_insert(struct mm *mm, struct vma *v);
void list_delete(struct mm *mm, struct vma *v);

/* Deletes what the guest can see in a range that was split. */
void list_remove(struct mm *mm, struct grange range);

MUST_USE int list_copy_for_fork(struct mm *child, const struct mm *parent);
void list_destroy(struct mm *mm);

struct change {
	uint32_t set, clear; /* flags */
	bool new_prot, new_policy;
	uint8_t prot;
	uint16_t policy;
};

/* Changes what is mapped in a range, if the order succeeds; it may be NULL. Yields. */
MUST_USE int change_range(const struct mm_caller *caller, struct grange range, struct change change,
			  const struct map_order *order);

/* Orders. Each yields. */
MUST_USE int order_one(const struct mm_caller *caller, struct map_order order);
struct map_order order_for(enum memory_op op, struct grange range);
struct map_order order_to_advise(struct grange range, int advice);
struct map_order order_to_map(const struct mapping *m, int fd);

/*
 * parting.c. The same, for orders about one range that may be the last of the caller's call. All
 * but the last of them are advice.
 */
MUST_USE int order_change(const struct mm_caller *caller, const struct map_order *orders,
			  size_t count);
MUST_USE int order_advice(const struct mm_caller *caller, struct map_order order);

/* For a step that more may follow. */
static inline struct mm_caller midway(const struct mm_caller *caller, bool more)
{
	struct mm_caller step = *caller;

	step.ends_call &= !more;
	return step;
}

/* Writable memory is readable on this processor, but not to the host's copies unless it says so. */
int host_prot(int prot);

/* Makes the pages of a mapping resident. -EFAULT if one cannot be had. Yields. */
MUST_USE int populate(const struct mm_caller *caller, struct grange range, bool for_writing);

/* Whether, and through which descriptor, a file may be mapped as `m`. Yields. */
MUST_USE int ask_file(struct mm *mm, struct mappable *file, const struct mapping *m,
		      struct map_grant *ret);

/* munmap(), with the layout held. Yields. */
MUST_USE int unmap_range(const struct mm_caller *caller, struct grange range);

/* Gets the platform's patches and their areas out of a range that is to be mapped. Yields. */
MUST_USE int patches_evict(const struct mm_caller *caller, struct grange range);

/* Picks a free range, at the hint if possible; `flags` may have MAP_32BIT. */
MUST_USE int place_mapping(const struct mm *mm, uint64_t hint, uint64_t len, int flags,
			   uint64_t *ret);

/* Whether the limits let `m` be added in place of `replaced`: -EAGAIN or -ENOMEM if not. */
MUST_USE int check_growth(const struct mm_caller *caller, const struct mapping *m,
			  struct survey replaced);

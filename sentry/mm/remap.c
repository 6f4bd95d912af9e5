/* mremap. The host moves the pages; we choose where to. */
#include "sentry/mm/list.h"

struct remap {
	struct grange from;
	uint64_t length, flags, target;
};

/* The mapping that the call would make, at the old address. */
static int resized(const struct mm_caller *caller, const struct remap *r, struct mapping *ret)
{
	const struct mapping *old = mm_find(caller->mm, r->from.start);

	if (!old)
		return -EFAULT;
	if (r->from.start == r->from.end && !(old->flags & MAPPING_SHARED))
		return -EINVAL;
	if (r->from.end > old->range.end)
		return -EFAULT;

	struct mapping m = mapping_from(old, r->from.start), added = m;

	m.range.end = m.range.start + r->length;
	added.range = (struct grange){ r->flags & MREMAP_DONTUNMAP ? m.range.start : r->from.end,
				       m.range.end };
	if (grange_length(added.range))
		TRY(check_growth(caller, &added, (struct survey){ 0 }));
	*ret = m;
	return 0;
}

static int order_remap(const struct mm_caller *caller, const struct remap *r, uint64_t target)
{
	struct map_order order = order_for(MEMORY_REMAP, r->from);

	order.flags = r->flags & MREMAP_DONTUNMAP;
	order.flags |= stack_mark(list_survey(caller->mm, r->from).flags);
	order.target = target;
	order.target_length = r->length;
	return order_one(caller, order);
}

static bool is_restored(const struct mm_caller *caller, const struct remap *r)
{
	return restored_touches(&caller->mm->restored, r->from);
}

static int move_pages(const struct mm_caller *caller, const struct remap *r,
		      const struct mapping *to)
{
	struct mapping from = *to;

	from.range = r->from;
	return is_restored(caller, r)
		       ? restored_move(caller, &from, to, r->flags & MREMAP_DONTUNMAP)
		       : order_remap(caller, r, to->range.start);
}

static long grow_in_place(const struct mm_caller *caller, const struct remap *r,
			  const struct mapping *m)
{
	SCOPED(vma) struct vma *v = NULL;
	struct mapping added = mapping_from(m, r->from.end);

	TRY(vma_create(&added, &v));
	TRY(patches_evict(caller, added.range));
	TRY(is_restored(caller, r) ? map_afresh(caller, &added)
				   : order_remap(caller, r, r->from.start));
	list_insert(caller->mm, MOVE(v));
	return (long)r->from.start;
}

static long move(const struct mm_caller *caller, const struct remap *r, struct mapping m,
		 uint64_t target)
{
	SCOPED(vma) struct vma *v = NULL;
	struct mm *mm = caller->mm;

	m.range = (struct grange){ target, target + r->length };
	TRY(vma_create(&m, &v));
	TRY(patches_evict(caller, m.range));
	space_unpatch(mm->space, r->from);
	TRY(list_split(mm, r->from));

	int error = move_pages(caller, r, &m);

	if (!error && !(r->flags & MREMAP_DONTUNMAP))
		list_remove(mm, r->from);
	list_merge(mm, r->from);
	TRY(error);
	list_insert(mm, MOVE(v));
	return (long)target;
}

static int drop_tail(const struct mm_caller *caller, struct remap *r)
{
	struct grange tail = { r->from.start + r->length, r->from.end };

	if (tail.start >= tail.end)
		return 0;
	r->from.end = tail.start;
	return tail.end > TASK_SIZE ? -EINVAL : unmap_range(caller, tail);
}

static int clear_target(const struct mm_caller *caller, struct grange target)
{
	if (target.end > GUEST_TOP)
		return -ENOMEM;
	return target.start < GUEST_BOTTOM ? -EPERM : unmap_range(caller, target);
}

static long remap_to(const struct mm_caller *caller, struct remap *r)
{
	struct grange target;
	struct mapping m;

	if (page_range(r->target, r->length, &target) < 0 || target.end > TASK_SIZE ||
	    (r->from.end > target.start && target.end > r->from.start))
		return -EINVAL;
	if (r->flags & MREMAP_FIXED)
		TRY(clear_target(caller, target));
	TRY(drop_tail(caller, r));
	TRY(resized(caller, r, &m));
	if (!(r->flags & MREMAP_FIXED))
		TRY(place_mapping(caller->mm, r->target, r->length, 0, &target.start));
	return move(caller, r, m, target.start);
}

static long remap_anywhere(const struct mm_caller *caller, struct remap *r)
{
	struct mapping m;
	uint64_t target;

	if (r->length <= grange_length(r->from)) {
		TRY(drop_tail(caller, r));
		return (long)r->from.start;
	}
	TRY(resized(caller, r, &m));
	if (m.range.end <= GUEST_TOP && !list_next(caller->mm, r->from.end, m.range.end))
		return grow_in_place(caller, r, &m);
	if (!(r->flags & MREMAP_MAYMOVE))
		return -ENOMEM;
	TRY(place_mapping(caller->mm, 0, r->length, 0, &target));
	return move(caller, r, m, target);
}

static bool flags_valid(uint64_t flags, bool same_length)
{
	uint64_t moving = MREMAP_FIXED | MREMAP_DONTUNMAP;

	if (flags & ~(moving | MREMAP_MAYMOVE))
		return false;
	if ((flags & moving) && !(flags & MREMAP_MAYMOVE))
		return false;
	return same_length || !(flags & MREMAP_DONTUNMAP);
}

long mm_remap(const struct mm_caller *caller, uint64_t address, uint64_t old_length,
	      uint64_t new_length, uint64_t flags, uint64_t new_address)
{
	struct remap r = { .length = ALIGN_UP(new_length, PAGE_SIZE),
			   .flags = flags,
			   .target = new_address };

	if (!flags_valid(flags, old_length == new_length) || !r.length || r.length > TASK_SIZE ||
	    page_range(address, old_length, &r.from) < 0)
		return -EINVAL;
	HOLD(&caller->mm->layout);
	caller->mm->last_mapped.file = NULL; /* an older mapping may come to lie there */

	const struct mapping *old = mm_find(caller->mm, address);

	if (!old)
		return -EFAULT;
	if (old->flags & MAPPING_SEALED)
		return -EPERM;
	TRY(restored_settle(caller->mm, r.from));
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		return remap_to(caller, &r);
	return remap_anywhere(caller, &r);
}

/*
 * Room for the platform's trampolines. A patch area is in the list so that nothing is placed over
 * it, but the guest never sees it, and it gives way whenever the guest insists on its address.
 */
#include "sentry/mm/list.h"

static int evict_area(const struct mm_caller *caller, struct vma *area)
{
	space_unpatch(caller->mm->space, area->is.range);
	TRY(order_one(caller, order_for(MEMORY_UNMAP, area->is.range)));
	list_delete(caller->mm, area);
	return 0;
}

int patches_evict(const struct mm_caller *caller, struct grange range)
{
	struct vma *v;
	uint64_t at = range.start;

	while ((v = tree_next(caller->mm->root, at)) && v->is.range.start < range.end) {
		at = v->is.range.end;
		if (v->is.flags & MAPPING_PATCH_AREA)
			TRY(evict_area(caller, v));
		else if (!(v->is.prot & PROT_WRITE))
			space_unpatch(caller->mm->space, grange_common(v->is.range, range));
	}
	return 0;
}

/* Below the site if possible, which keeps the area out of the heap's way. */
static uint64_t place_area(const struct mm *mm, uint64_t site)
{
	uint64_t page = ALIGN_DOWN(site, PAGE_SIZE), reach = PATCH_REACH - PAGE_SIZE;
	struct grange below = { page - MIN(reach, page - GUEST_BOTTOM), page };
	struct grange above = { page, MIN(page + reach, GUEST_TOP) };
	uint64_t start = tree_find_room(mm->root, below, PATCH_AREA_SIZE);

	return start ?: tree_find_room(mm->root, above, PATCH_AREA_SIZE);
}

static int patch_with_new_area(const struct mm_caller *caller, uint64_t site)
{
	SCOPED(vma) struct vma *v = NULL;
	uint64_t start = place_area(caller->mm, site);
	struct mapping area = {
		.range = { start, start + PATCH_AREA_SIZE },
		.flags = MAPPING_PATCH_AREA,
		.prot = PROT_READ | PROT_EXEC,
	};

	if (!start || caller->mm->count >= MAX_MAP_COUNT)
		return -ENOMEM;
	TRY(vma_create(&area, &v));
	TRY(order_one(caller, order_to_map(&area, -1)));
	list_insert(caller->mm, MOVE(v));
	return context_patch(caller->context, site, start);
}

static int patch_site(const struct mm_caller *caller, uint64_t site)
{
	HOLD(&caller->mm->layout);

	const struct mapping *code = mm_find(caller->mm, site);

	if (!code || (code->flags & MAPPING_SHARED) || code->prot != (PROT_READ | PROT_EXEC))
		return -EACCES;

	int error = context_patch(caller->context, site, 0);

	return error == -ENOSPC ? patch_with_new_area(caller, site) : error;
}

void mm_patch(const struct mm_caller *caller, uint64_t site)
{
	/* A site that stays as it is keeps trapping, which is slower and no less correct. */
	if (!caller->mm->layout.held && !caller->mm->unpatched)
		IGNORE(patch_site(caller, site));
}

void mm_end_patching(struct mm *mm)
{
	if (mm->unpatched || mutex_lock(&mm->layout) < 0)
		return;
	mm->unpatched = true;
	space_unpatch(mm->space, WHOLE_SPACE);
	mutex_unlock(&mm->layout);
}

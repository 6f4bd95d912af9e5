/* mprotect. As on Linux, the mappings before the first that refuses are changed all the same. */
#include "sentry/mm/list.h"

#define PROT_GROWS (PROT_GROWSDOWN | PROT_GROWSUP)

/* `*data` is the size of the data segment so far, and grows by what this mapping adds. */
static int check_mapping(const struct mm_caller *caller, const struct mapping *m, uint64_t len,
			 uint8_t prot, uint64_t *data)
{
	struct mapping after = *m;

	after.prot = prot;
	if (prot & ~m->max_prot) {
		if (m->file && m->file->ops->refused)
			m->file->ops->refused(m->file, prot & ~m->max_prot);
		return -EACCES;
	}
	if (m->flags & MAPPING_SEALED)
		return -EPERM;
	if (!mapping_is_data(&after) || mapping_is_data(m))
		return 0;
	*data += len;
	return *data > caller->data_limit ? -ENOMEM : 0;
}

/* Cuts the range at the first hole or refusal, and says which it was. */
static int cut_to_allowed(const struct mm_caller *caller, struct grange *range, uint8_t prot)
{
	uint64_t data = caller->mm->sizes.data;

	for (uint64_t at = range->start; at < range->end;) {
		const struct mapping *m = mm_find(caller->mm, at);
		uint64_t end = m ? MIN(m->range.end, range->end) : at;
		int error = m ? check_mapping(caller, m, end - at, prot, &data) : -ENOMEM;

		if (error) {
			range->end = at;
			return error;
		}
		at = end;
	}
	return 0;
}

static int extend_to_stack_start(const struct mm *mm, struct grange *range, uint64_t prot)
{
	const struct vma *v = list_next(mm, range->start, range->end);

	if (!v || ((prot & PROT_GROWSUP) && v->is.range.start > range->start))
		return -ENOMEM;
	if ((prot & PROT_GROWSUP) || !(v->is.flags & MAPPING_GROWSDOWN))
		return -EINVAL;
	range->start = v->is.range.start;
	return 0;
}

static int protect_range(const struct mm_caller *caller, struct grange range, uint8_t prot)
{
	int refusal = cut_to_allowed(caller, &range, prot);
	struct map_order order = order_for(MEMORY_PROTECT, range);
	struct mm_caller step = midway(caller, refusal);

	if (range.start == range.end)
		return refusal;
	order.prot = host_prot(prot);
	order.flags = stack_mark(list_survey(caller->mm, range).flags);
	if (prot & PROT_WRITE)
		space_unpatch(caller->mm->space, range);
	TRY(change_range(&step, range, (struct change){ .new_prot = true, .prot = prot }, &order));
	return refusal;
}

int mm_protect(const struct mm_caller *caller, uint64_t address, uint64_t length, uint64_t prot)
{
	struct grange range;

	if ((prot & PROT_GROWS) == PROT_GROWS || address % PAGE_SIZE)
		return -EINVAL;
	if (!length)
		return 0;
	if (page_range(address, length, &range) < 0)
		return -ENOMEM;
	if (prot & ~(uint64_t)(PROT_ALL | PROT_SEM | PROT_GROWS))
		return -EINVAL;
	HOLD(&caller->mm->layout);
	if (prot & PROT_GROWS)
		TRY(extend_to_stack_start(caller->mm, &range, prot));
	return protect_range(caller, range, prot & PROT_ALL);
}

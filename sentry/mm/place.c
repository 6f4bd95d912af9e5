/* Where a new mapping goes, and whether the limits allow it. */
#include "sentry/mm/list.h"

#define HUGE_PAGE_SIZE MIB(2)
#define RANGE_32BIT ((struct grange){ GIB(1), GIB(2) })

int page_range(uint64_t address, uint64_t length, struct grange *ret)
{
	uint64_t rounded = ALIGN_UP(length, PAGE_SIZE), end;

	if (address % PAGE_SIZE)
		return -EINVAL;
	if (rounded < length || __builtin_add_overflow(address, rounded, &end))
		return -ERANGE;
	*ret = (struct grange){ address, end };
	return 0;
}

/* Whole huge pages are aligned as Linux aligns them, so that the host can back them with such. */
static uint64_t find_room(const struct mm *mm, struct grange within, uint64_t len)
{
	uint64_t slack = HUGE_PAGE_SIZE - PAGE_SIZE;
	uint64_t padded = len % HUGE_PAGE_SIZE ? 0 : tree_find_room(mm->root, within, len + slack);

	return padded ? ALIGN_UP(padded, HUGE_PAGE_SIZE) : tree_find_room(mm->root, within, len);
}

static bool hint_fits(const struct mm *mm, uint64_t hint, uint64_t len, uint64_t top)
{
	return len <= top && hint <= top - len &&
	       list_is_free(mm, (struct grange){ hint, hint + len });
}

int place_mapping(const struct mm *mm, uint64_t hint, uint64_t len, int flags, uint64_t *ret)
{
	uint64_t address = MAX(ALIGN_DOWN(hint, PAGE_SIZE), GUEST_BOTTOM);
	bool low = flags & MAP_32BIT;

	if (hint < PAGE_SIZE || !hint_fits(mm, address, len, low ? RANGE_32BIT.end : GUEST_TOP)) {
		struct grange usual = { GUEST_BOTTOM, mm->mmap_base };
		struct grange anywhere = { GUEST_BOTTOM, GUEST_TOP };

		address = low ? find_room(mm, RANGE_32BIT, len) :
				find_room(mm, usual, len) ?: find_room(mm, anywhere, len);
	}
	if (!address)
		return -ENOMEM;
	*ret = address;
	return 0;
}

/* The first stack is mapped long before it is used, so it counts only when it outgrows that. */
static uint64_t total_with(const struct mm_sizes *sizes, const struct mapping *m)
{
	uint64_t len = grange_length(m->range);

	if (!(m->flags & MAPPING_STACK))
		return sizes->total - sizes->first_stack + len;
	return sizes->total + (sizes->first_stack ? len : 0);
}

int check_growth(const struct mm_caller *caller, const struct mapping *m, struct survey replaced)
{
	const struct mm_sizes *sizes = &caller->mm->sizes;
	uint64_t len = grange_length(m->range);
	uint64_t total = total_with(sizes, m);

	if ((m->flags & MAPPING_LOCKED) && sizes->locked + len > caller->lock_limit)
		return -EAGAIN;
	if (total > MIN(caller->address_limit, TASK_SIZE) + replaced.mapped)
		return -ENOMEM;
	if (mapping_is_data(m) && sizes->data - replaced.data + len > caller->data_limit)
		return -ENOMEM;
	if (caller->mm->count > MAX_MAP_COUNT)
		return -ENOMEM;
	return 0;
}

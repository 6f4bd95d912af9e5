#include "sentry/mm/resident.h"

#include <string.h>

#include "sentry/host/fd.h"
#include "sentry/mm/list.h"
#include "sentry/sync/lock.h"

static struct change locking(uint32_t flags)
{
	return (struct change){ .set = flags, .clear = MAPPING_ANY_LOCK };
}

static uint32_t lock_flags(bool on_fault)
{
	return on_fault ? MAPPING_ANY_LOCK : MAPPING_LOCKED;
}

static int pages_around(uint64_t address, uint64_t length, struct grange *ret)
{
	uint64_t start = ALIGN_DOWN(address, PAGE_SIZE);

	return page_range(start, length + (address - start), ret) < 0 ? -EINVAL : 0;
}

/* As far as the first hole. */
static int change_locks(const struct mm_caller *caller, struct grange range, uint32_t flags)
{
	uint64_t hole = list_survey(caller->mm, range).first_hole;

	TRY(change_range(caller, (struct grange){ range.start, hole }, locking(flags), NULL));
	return hole < range.end ? -ENOMEM : 0;
}

/* Private pages are written, so that none is left to be copied later. */
static int make_resident(const struct mm_caller *caller, const struct mapping *m,
			 struct grange part)
{
	bool for_writing = (m->prot & PROT_WRITE) && !(m->flags & MAPPING_SHARED);

	if (!(m->prot & (PROT_READ | PROT_WRITE)))
		return m->prot ? 0 : -ENOMEM;
	return populate(caller, part, for_writing) < 0 ? -ENOMEM : 0;
}

int mm_lock(const struct mm_caller *caller, uint64_t address, uint64_t length, bool on_fault)
{
	struct mm *mm = caller->mm;
	struct grange range;

	if (!caller->lock_limit)
		return -EPERM;
	TRY(pages_around(address, length, &range));
	HOLD(&mm->layout);

	uint64_t elsewhere = mm->sizes.locked - list_survey(mm, range).locked;

	if (grange_length(range) > caller->lock_limit - MIN(caller->lock_limit, elsewhere))
		return -ENOMEM;
	TRY(change_locks(caller, range, lock_flags(on_fault)));
	if (on_fault)
		return 0;
	FOR_EACH_VMA(v, mm, range)
		TRY(make_resident(caller, &v->is, grange_common(v->is.range, range)));
	return 0;
}

int mm_unlock(const struct mm_caller *caller, uint64_t address, uint64_t length)
{
	struct grange range;

	TRY(pages_around(address, length, &range));
	HOLD(&caller->mm->layout);
	return change_locks(caller, range, 0);
}

/* The first thread's stack is left out, since nearly all of its mapping is only held in reserve. */
static int lock_present(const struct mm_caller *caller, uint32_t flags)
{
	const struct vma *v;

	for (uint64_t at = 0; (v = list_next(caller->mm, at, GUEST_TOP));) {
		struct mapping m = mapping_from(&v->is, MAX(at, v->is.range.start));

		at = m.range.end;
		if (m.flags & MAPPING_STACK)
			continue;
		TRY(change_range(caller, m.range, locking(flags), NULL));
		if (flags == MAPPING_LOCKED)
			IGNORE(make_resident(caller, &m, m.range));
	}
	return 0;
}

int mm_lock_all(const struct mm_caller *caller, int flags)
{
	struct mm *mm = caller->mm;
	uint32_t lock = lock_flags(flags & MCL_ONFAULT);

	if (!(flags & (MCL_CURRENT | MCL_FUTURE)) ||
	    (flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)))
		return -EINVAL;
	if (!caller->lock_limit)
		return -EPERM;
	HOLD(&mm->layout);
	if ((flags & MCL_CURRENT) && mm->sizes.total - mm->sizes.stack > caller->lock_limit)
		return -ENOMEM;
	mm->future_flags = flags & MCL_FUTURE ? lock : 0;
	return flags & MCL_CURRENT ? lock_present(caller, lock) : 0;
}

int mm_unlock_all(const struct mm_caller *caller)
{
	HOLD(&caller->mm->layout);
	caller->mm->future_flags = 0;
	return change_range(caller, WHOLE_SPACE, locking(0), NULL);
}

int mm_seal(const struct mm_caller *caller, uint64_t address, uint64_t length)
{
	struct grange range;

	if (page_range(address, length, &range) < 0)
		return -EINVAL;
	HOLD(&caller->mm->layout);
	if (list_survey(caller->mm, range).first_hole < range.end)
		return -ENOMEM;
	if (context_close_bypasses(caller->context, BYPASSES_ALL) < 0)
		return -ENOMEM;
	return change_range(caller, range, (struct change){ .set = MAPPING_SEALED }, NULL);
}

int mm_set_policy(const struct mm_caller *caller, struct grange range, uint16_t policy)
{
	HOLD(&caller->mm->layout);

	struct survey s = list_survey(caller->mm, range);

	if (!s.mapped || (policy && s.first_hole < range.end))
		return -EFAULT;
	return change_range(caller, range, (struct change){ .new_policy = true, .policy = policy },
			    NULL);
}

int pages_resident(int pagemap, uint64_t address, size_t count, uint8_t ret[RESIDENCY_BATCH])
{
	uint64_t entries[RESIDENCY_BATCH];
	size_t size = count * sizeof(*entries);
	off_t offset = (off_t)(address / PAGE_SIZE * sizeof(*entries));

	BUG_ON(count > RESIDENCY_BATCH);
	if (UNLOCKED(host_read(pagemap, entries, size, offset, 0)) != (ssize_t)size)
		return -EAGAIN;
	for (size_t i = 0; i < count; i++)
		ret[i] = !!(entries[i] & PAGEMAP_PRESENT);
	return 0;
}

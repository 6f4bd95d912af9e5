/* madvise and msync. Both act on what is mapped in their range, and report a hole afterwards. */
#include "sentry/mm/list.h"

struct advice {
	/* Acts on part of one mapping, which it may split. NULL: there is no such advice. */
	int (*follow)(const struct mm_caller *caller, const struct mapping *m, struct grange part,
		      int advice);
	uint32_t set, clear;
	uint32_t refused_by; /* mapping flags that make it EINVAL */
	bool anonymous_only;
	bool discards;
};

static const struct advice *find_advice(int advice);

static int take_as_hint(const struct mm_caller *caller, const struct mapping *m, struct grange part,
			int advice)
{
	return 0;
}

static int discard(const struct mm_caller *caller, const struct mapping *m, struct grange part,
		   int advice)
{
	struct mapping rest = mapping_from(m, part.start);

	rest.range.end = part.end;
	TRY(restored_settle(caller->mm, part));
	space_unpatch(caller->mm->space, part);
	return restored_discard(caller, rest, advice == MADV_FREE ? advice : MADV_DONTNEED);
}

static int set_flags(const struct mm_caller *caller, const struct mapping *m, struct grange part,
		     int advice)
{
	const struct advice *a = find_advice(advice);
	int error = change_range(caller, part, (struct change){ a->set, a->clear }, NULL);

	if (a->set & (MAPPING_DONTFORK | MAPPING_WIPEONFORK))
		caller->mm->has_fork_advice = true;
	return error == -ENOMEM ? -EAGAIN : error;
}

static int choose_page_size(const struct mm_caller *caller, const struct mapping *m,
			    struct grange part, int advice)
{
	if (!(m->flags & find_advice(advice)->set))
		TRY(order_one(caller, order_to_advise(part, advice)));
	return set_flags(caller, m, part, advice);
}

static int punch_hole(const struct mm_caller *caller, const struct mapping *m, struct grange part,
		      int advice)
{
	if (!m->file)
		return -EINVAL;
	if (!(m->flags & MAPPING_SHARED) || !(m->max_prot & PROT_WRITE))
		return -EACCES;
	if (!m->file->ops->punch)
		return -EOPNOTSUPP;
	return m->file->ops->punch(m->file, mapping_from(m, part.start).offset,
				   grange_length(part));
}

static int fault_in(const struct mm_caller *caller, const struct mapping *m, struct grange part,
		    int advice)
{
	bool for_writing = advice == MADV_POPULATE_WRITE;

	if (!(m->prot & (for_writing ? PROT_WRITE : PROT_READ)))
		return -EINVAL;
	return populate(caller, part, for_writing);
}

static const struct advice advices[] = {
	[MADV_NORMAL] = { take_as_hint },
	[MADV_RANDOM] = { take_as_hint },
	[MADV_SEQUENTIAL] = { take_as_hint },
	[MADV_WILLNEED] = { take_as_hint },
	[MADV_COLD] = { take_as_hint, .refused_by = MAPPING_LOCKED },
	[MADV_PAGEOUT] = { take_as_hint, .refused_by = MAPPING_LOCKED },
	[MADV_DONTNEED] = { discard, .refused_by = MAPPING_LOCKED, .discards = true },
	[MADV_DONTNEED_LOCKED] = { discard, .discards = true },
	[MADV_FREE] = { discard, .refused_by = MAPPING_LOCKED, .anonymous_only = true,
			.discards = true },
	[MADV_REMOVE] = { punch_hole, .refused_by = MAPPING_LOCKED, .discards = true },
	[MADV_DONTFORK] = { set_flags, .set = MAPPING_DONTFORK, .discards = true },
	[MADV_DOFORK] = { set_flags, .clear = MAPPING_DONTFORK },
	[MADV_WIPEONFORK] = { set_flags, .set = MAPPING_WIPEONFORK, .anonymous_only = true,
			      .discards = true },
	[MADV_KEEPONFORK] = { set_flags, .clear = MAPPING_WIPEONFORK },
	[MADV_DONTDUMP] = { set_flags, .set = MAPPING_DONTDUMP },
	[MADV_DODUMP] = { set_flags, .clear = MAPPING_DONTDUMP },
	[MADV_HUGEPAGE] = { choose_page_size, MAPPING_HUGEPAGE, MAPPING_NOHUGEPAGE },
	[MADV_NOHUGEPAGE] = { choose_page_size, MAPPING_NOHUGEPAGE, MAPPING_HUGEPAGE },
	[MADV_POPULATE_READ] = { fault_in },
	[MADV_POPULATE_WRITE] = { fault_in },
};

static const struct advice *find_advice(int advice)
{
	bool known = (unsigned)advice < ARRAY_SIZE(advices) && advices[advice].follow;

	return known ? &advices[advice] : NULL;
}

static int advise_mapping(const struct mm_caller *caller, const struct mapping *m,
			  struct grange part, int advice)
{
	const struct advice *a = find_advice(advice);

	if (a->discards && (m->flags & MAPPING_SEALED) && !m->file && !(m->prot & PROT_WRITE))
		return -EPERM;
	if ((m->flags & a->refused_by) || (a->anonymous_only && m->file))
		return -EINVAL;
	return a->follow(caller, m, part, advice);
}

static int sync_mapping(const struct mm_caller *caller, const struct mapping *m, struct grange part,
			int flags)
{
	if ((flags & MS_INVALIDATE) && (m->flags & MAPPING_LOCKED))
		return -EBUSY;
	if ((flags & MS_SYNC) && (m->flags & MAPPING_SHARED) && m->file->ops->sync)
		return m->file->ops->sync(m->file);
	return 0;
}

static int visit_mappings(const struct mm_caller *caller, struct grange range, int argument,
			  int (*visit)(const struct mm_caller *caller, const struct mapping *m,
				       struct grange part, int argument))
{
	const struct vma *v;
	uint64_t visited = 0;

	HOLD(&caller->mm->layout);
	for (struct grange rest = range; (v = list_next(caller->mm, rest.start, rest.end));) {
		struct grange part = grange_common(v->is.range, rest);
		struct mm_caller step = midway(caller, grange_length(part) < grange_length(range));

		TRY(visit(&step, &v->is, part, argument));
		visited += grange_length(part);
		rest.start = part.end;
	}
	return visited < grange_length(range) ? -ENOMEM : 0;
}

int mm_advise(const struct mm_caller *caller, uint64_t address, uint64_t length, int advice)
{
	struct grange range;

	if (!find_advice(advice) || page_range(address, length, &range) < 0)
		return -EINVAL;
	return visit_mappings(caller, range, advice, advise_mapping);
}

int mm_check_hint(const struct mm *mm, uint64_t address, uint64_t length, int advice)
{
	struct grange range;

	if (page_range(address, length, &range) < 0)
		return -EINVAL;

	struct survey s = list_survey(mm, range);

	if (s.flags & find_advice(advice)->refused_by)
		return -EINVAL;
	return s.first_hole < range.end ? -ENOMEM : 0;
}

int mm_sync(const struct mm_caller *caller, uint64_t address, uint64_t length, int flags)
{
	struct grange range;

	if ((flags & ~(MS_ASYNC | MS_INVALIDATE | MS_SYNC)) || address % PAGE_SIZE ||
	    ((flags & MS_ASYNC) && (flags & MS_SYNC)))
		return -EINVAL;
	if (page_range(address, length, &range) < 0)
		return -ENOMEM;
	return visit_mappings(caller, range, flags, sync_mapping);
}

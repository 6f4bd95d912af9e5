#include "sentry/mm/object.h"

#include <inttypes.h>

#include "sentry/mm/list.h"
#include "sentry/mm/pages.h"
#include "sentry/sync/heap.h"

#define ADDRESS(type, member) FIELD_IN(type, member, 0, (int64_t)GUEST_TOP)
#define GUEST_FLAGS (MAPPING_PATCH_AREA - 1)

/* What was loaded, until the stub has mapped it. */
struct mm_plan {
	struct mapping *mappings; /* their files are borrowed from the loader, as is `file` */
	size_t count;
	int file; /* holds the ranges of `restored`, one after another */
};

static const struct field mm_fields[] = {
	FIELD_IN(struct mm, mmap_base, (int64_t)GUEST_BOTTOM, (int64_t)GUEST_TOP),
	FIELD_BITS(struct mm, future_flags, MAPPING_ANY_LOCK),
	FIELD(struct mm, futexes_in_sentry),
	FIELD(struct mm, unpatched),
	FIELD(struct mm, sizes.peak),
	ADDRESS(struct mm, program.code.start),
	ADDRESS(struct mm, program.code.end),
	ADDRESS(struct mm, program.data.start),
	ADDRESS(struct mm, program.data.end),
	ADDRESS(struct mm, program.arguments.start),
	ADDRESS(struct mm, program.arguments.end),
	ADDRESS(struct mm, program.environment.start),
	ADDRESS(struct mm, program.environment.end),
	ADDRESS(struct mm, program.brk_start),
	ADDRESS(struct mm, program.brk),
	ADDRESS(struct mm, program.stack_start),
	FIELD_IN(struct mm, program.dumpable, 0, 2),
	FIELD(struct mm, program.user_ns_level),
	{ 0 },
};

static const struct field mapping_fields[] = {
	FIELD_BITS(struct mapping, range.start, ~(PAGE_SIZE - 1)),
	FIELD_BITS(struct mapping, range.end, ~(PAGE_SIZE - 1)),
	FIELD_BITS(struct mapping, offset, INT64_MAX & ~(PAGE_SIZE - 1)),
	FIELD_BITS(struct mapping, flags, GUEST_FLAGS),
	FIELD_BITS(struct mapping, prot, PROT_ALL),
	FIELD_BITS(struct mapping, max_prot, PROT_ALL),
	FIELD(struct mapping, policy),
	{ 0 },
};

void save_mm_head(struct saver *s, const struct mm *mm)
{
	save_fields(s, mm, mm_fields);
	for (size_t i = 0; i < AUXV_WORDS; i++)
		save_uint(s, mm->program.auxv[i]);
}

int load_mm_head(struct loader *l, struct mm **ret)
{
	SCOPED(mm) struct mm *mm = NULL;

	TRY(mm_allocate(&mm));
	load_fields(l, mm, mm_fields);
	for (size_t i = 0; i < AUXV_WORDS; i++)
		mm->program.auxv[i] = load_uint(l, UINT64_MAX);
	const struct mm_program *p = &mm->program;

	TRY(load_require(l,
			 p->arguments.start <= p->arguments.end &&
				 p->environment.start <= p->environment.end,
			 "a range is backwards"));
	*ret = MOVE(mm);
	return 0;
}

static int save_mapping(struct page_writer *w, const struct mapping *m)
{
	save_fields(w->saver, m, mapping_fields);
	save_uint(w->saver, m->file != NULL);
	if (m->file)
		m->file->ops->save(w->saver, m->file);
	if (!(m->flags & MAPPING_SHARED))
		TRY(save_pages(w, m));
	save_uint(w->saver, 0);
	return 0;
}

int save_mappings(struct saver *s, struct mm *mm, struct stub *stub)
{
	SCOPED(page_writer) struct page_writer w = { .pagemap = -1, .file = -1 };
	size_t count = 0;

	HOLD(&mm->layout);
	TRY(page_writer_init(&w, s, mm, stub));
	FOR_EACH_VMA(v, mm, WHOLE_SPACE)
		count++;
	save_uint(s, count);
	FOR_EACH_VMA(v, mm, WHOLE_SPACE)
		TRY(save_mapping(&w, &v->is));
	if (w.size)
		save_uint(s, (uint64_t)w.number);
	return 0;
}

static int append_range(struct restored *r, struct grange range)
{
	if (!(r->count & (r->count - 1))) {
		struct grange *ranges =
			heap_resize(r->ranges, MAX(2 * r->count, (size_t)1) * sizeof(*ranges));

		if (!ranges)
			return -ENOMEM;
		r->ranges = ranges;
	}
	r->ranges[r->count++] = range;
	return 0;
}

/* Returns how many bytes of the file they take. */
static int64_t load_extents(struct loader *l, const struct mapping *m, struct restored *r)
{
	uint64_t at = m->range.start, size = 0;

	for (uint64_t len; (len = load_uint(l, (m->range.end - at) / PAGE_SIZE) * PAGE_SIZE);) {
		at += load_uint(l, (m->range.end - at - len) / PAGE_SIZE) * PAGE_SIZE;
		TRY(load_require(l, !(m->flags & MAPPING_SHARED),
				 "shared memory has private pages"));
		TRY(append_range(r, (struct grange){ at, at + len }));
		at += len;
		size += len;
	}
	return load_status(l) ?: (int64_t)size;
}

static bool mapping_is_sound(const struct mapping *m, uint64_t floor)
{
	uint32_t anonymous_only = MAPPING_GROWSDOWN | MAPPING_WIPEONFORK;

	return m->range.start >= floor && m->range.start < m->range.end &&
	       m->range.end <= GUEST_TOP && !(m->prot & ~m->max_prot) &&
	       (m->file ? !(m->flags & anonymous_only)
			: !(m->flags & MAPPING_SHARED) && !m->offset);
}

int load_mappings(struct loader *l, struct mm *mm,
		  struct mappable *(*load_mappable)(struct loader *l))
{
	size_t count = load_count(l, MAX_MAP_COUNT + 1);
	struct mm_plan *plan = heap_alloc(sizeof(*plan) + count * sizeof(struct mapping));
	uint64_t needed = 0, size = 0;

	if (!plan)
		return -ENOMEM;
	*plan = (struct mm_plan){ (struct mapping *)(plan + 1), count };
	mm->plan = plan;
	for (struct mapping *m = plan->mappings; m < plan->mappings + count; m++) {
		load_fields(l, m, mapping_fields);
		m->file = load_bool(l) ? load_mappable(l) : NULL;
		TRY(load_require(
			l, mapping_is_sound(m, m > plan->mappings ? m[-1].range.end : GUEST_BOTTOM),
			"a mapping is malformed"));
		needed += (uint64_t)TRY(load_extents(l, m, &mm->restored));
	}
	plan->file = needed ? load_file(l, &size) : -1;
	return load_require(l, size == needed, "its file of pages has the wrong size");
}

struct orders {
	struct map_order *at;
	size_t count;
};

/* The file is asked as for an mmap() of the guest's, so nothing comes back that it would refuse. */
static int list_mapping(struct mm *mm, struct mapping *m, struct orders *orders)
{
	struct map_grant grant = { .fd = -1, .max_prot = PROT_ALL };
	struct grange covered = restored_within(&mm->restored, m->range);
	struct vma *v;

	if (m->file)
		TRY(ask_file(mm, m->file, m, &grant));
	if (grant.anonymous || (m->prot & ~grant.max_prot))
		return -EACCES;
	m->max_prot &= (uint8_t)grant.max_prot;
	TRY(vma_create(m, &v));
	list_insert(mm, v);
	mm->has_fork_advice |= !!(m->flags & (MAPPING_DONTFORK | MAPPING_WIPEONFORK));
	if (grange_length(covered) < grange_length(m->range))
		orders->at[orders->count++] = order_to_map(m, grant.fd);
	return 0;
}

static int blame_mapping(int error, const struct mapping *m)
{
	char name[ERROR_MESSAGE_MAX / 2];
	struct writer w = writer_of(name, sizeof(name));

	if (m->file)
		m->file->ops->name(m->file, &w);
	return error_system(error, "map %s at %#" PRIx64 " again",
			    m->file ? writer_finish(&w) : "memory", m->range.start);
}

static void order_extents(const struct mm *mm, const struct mm_plan *plan, struct orders *orders)
{
	const struct mapping *m = plan->mappings;
	uint64_t offset = 0;

	for (size_t i = 0; i < mm->restored.count; i++) {
		while (m->range.end <= mm->restored.ranges[i].start)
			m++;
		struct mapping extent = *m;

		extent.range = mm->restored.ranges[i];
		extent.offset = offset;
		orders->at[orders->count++] = order_to_map(&extent, plan->file);
		offset += grange_length(extent.range);
	}
}

static int confine(struct mm *mm, struct context *c)
{
	bool is_sealed = list_survey(mm, WHOLE_SPACE).flags & MAPPING_SEALED;

	TRY(restored_guard(mm, c));
	return is_sealed ? context_close_bypasses(c, BYPASSES_ALL) : 0;
}

int mm_revive(struct mm *mm, struct context *c)
{
	SCOPED(heap) struct mm_plan *plan = MOVE(mm->plan);
	SCOPED(heap)
	struct map_order *room = heap_array(plan->count + mm->restored.count, sizeof(*room));
	struct orders orders = { room };

	TRY_AS(room ? 0 : -ENOMEM, "map a process's memory");
	HOLD(&mm->layout); /* another member of a pod may come to review its loans */
	mm->space = space_get(context_space(c));
	for (struct mapping *m = plan->mappings; m < plan->mappings + plan->count; m++) {
		int error = list_mapping(mm, m, &orders);

		if (error)
			return blame_mapping(error, m);
	}
	order_extents(mm, plan, &orders);
	TRY_AS(context_order(c, orders.at, orders.count, NULL), "map a process's memory");
	for (size_t i = 0; i < plan->count; i++)
		if (order_for_page_size(&plan->mappings[i], room))
			IGNORE(context_order(c, room, 1, NULL));
	TRY_AS(confine(mm, c), "confine a process's memory");
	return 0;
}

#include "sentry/mm/list.h"
#include "sentry/sync/heap.h"

#define COPY_SIZE KIB(256)

/* The place of the first range that ends above `address`. */
static size_t place_of(const struct restored *r, uint64_t address)
{
	size_t low = 0, high = r->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (r->ranges[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct grange restored_within(const struct restored *r, struct grange range)
{
	size_t i = place_of(r, range.start);

	if (i == r->count || r->ranges[i].start >= range.end || range.start == range.end)
		return (struct grange){ 0 };
	return grange_common(r->ranges[i], range);
}

int restored_copy(struct restored *copy, const struct restored *from)
{
	if (!from->count)
		return 0;
	copy->ranges = heap_copy(from->ranges, from->count * sizeof(*from->ranges));
	copy->count = copy->ranges ? from->count : 0;
	return copy->ranges ? 0 : -ENOMEM;
}

static void split_around(struct restored *r, size_t i, struct grange hole)
{
	struct grange *ranges = heap_resize(r->ranges, (r->count + 1) * sizeof(*ranges));

	if (!ranges)
		return;
	memmove(ranges + i + 1, ranges + i, (r->count++ - i) * sizeof(*ranges));
	ranges[i].end = hole.start;
	ranges[i + 1].start = hole.end;
	r->ranges = ranges;
}

void restored_forget(struct restored *r, struct grange range)
{
	if (!restored_touches(r, range))
		return;
	size_t first = place_of(r, range.start), last = place_of(r, range.end);

	if (first == last && r->ranges[first].start < range.start)
		return split_around(r, first, range);
	if (r->ranges[first].start < range.start)
		r->ranges[first++].end = range.start;
	if (last < r->count)
		r->ranges[last].start = MAX(r->ranges[last].start, range.end);
	memmove(r->ranges + first, r->ranges + last, (r->count - last) * sizeof(*r->ranges));
	r->count -= last - first;
}

static bool covers(const struct restored *r, struct grange range)
{
	for (struct grange part;
	     (part = restored_within(r, range)).end && part.start == range.start;)
		range.start = part.end;
	return range.start >= range.end;
}

static bool has_lapsed(const struct mm *mm, struct grange range)
{
	for (struct grange part; (part = restored_within(&mm->once_restored, range)).end;
	     range.start = part.end)
		if (!covers(&mm->restored, part))
			return true;
	return false;
}

struct search {
	const struct mm *mm;
	bool is_kept;
};

static void seek_kept(void *argument, const struct host_mapping *m)
{
	struct search *s = argument;

	s->is_kept |= m->file.inode == s->mm->snapshot.inode &&
		      m->file.device == s->mm->snapshot.device && has_lapsed(s->mm, m->range);
}

static void name_snapshot(void *argument, const struct host_mapping *m)
{
	struct mm *mm = argument;

	if (restored_touches(&mm->restored, m->range))
		mm->snapshot = m->file;
}

int restored_guard(struct mm *mm, struct context *c)
{
	if (!mm->restored.count || !stubs_can_disobey())
		return 0;
	TRY(space_visit_mappings(mm->space, (struct mapping_visitor){ name_snapshot, mm }));
	TRY(restored_copy(&mm->once_restored, &mm->restored));
	return context_close_bypasses(c, BYPASS_DISCARD);
}

int restored_settle(struct mm *mm, struct grange range)
{
	struct search search = { mm };
	struct restored present = { 0 };

	if (!has_lapsed(mm, range))
		return 0;
	if (space_visit_mappings(mm->space, (struct mapping_visitor){ seek_kept, &search }) < 0 ||
	    search.is_kept)
		return -ENOMEM;
	TRY(restored_copy(&present, &mm->restored));
	heap_free(mm->once_restored.ranges);
	mm->once_restored = present;
	return 0;
}

bool order_for_page_size(const struct mapping *m, struct map_order *ret)
{
	*ret = order_to_advise(m->range,
			       m->flags & MAPPING_HUGEPAGE ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return m->flags & (MAPPING_HUGEPAGE | MAPPING_NOHUGEPAGE);
}

int map_afresh(const struct mm_caller *caller, const struct mapping *m)
{
	struct map_grant grant = { .fd = -1 };
	struct map_order advice;

	if (m->file)
		TRY(ask_file(caller->mm, m->file, m, &grant));
	TRY(order_one(caller, order_to_map(m, grant.fd)));
	if (order_for_page_size(m, &advice))
		IGNORE(order_one(caller, advice));
	return 0;
}

/* The parts stay listed: the host may keep them as mappings of their own. */
int restored_discard(const struct mm_caller *caller, struct mapping m, int advice)
{
	for (struct grange part; (part = restored_within(&caller->mm->restored, m.range)).end;) {
		struct mapping piece = mapping_from(&m, part.start);

		piece.range.end = part.end;
		if (part.start > m.range.start)
			TRY(order_one(caller,
				      order_to_advise((struct grange){ m.range.start, part.start },
						      advice)));
		TRY(map_afresh(caller, &piece));
		m = mapping_from(&m, part.end);
	}
	return grange_length(m.range) ? order_advice(caller, order_to_advise(m.range, advice)) : 0;
}

bool page_is_zero(const void *page)
{
	static const uint8_t zeroes[PAGE_SIZE];

	return !memcmp(page, zeroes, PAGE_SIZE);
}

/* Anonymous memory is zero already. A page beyond a file's end can be neither read nor written. */
static int copy_pages(struct space *space, const struct mapping *source, const struct mapping *to)
{
	SCOPED(heap) uint8_t *bytes = heap_buffer(COPY_SIZE);
	const struct grange from = source->range;
	__auto_type read = source->prot & (PROT_READ | PROT_WRITE) ? space_read : space_read_forced;
	__auto_type write = to->prot & PROT_WRITE ? space_write : space_write_forced;

	if (!bytes)
		return -ENOMEM;
	for (uint64_t done = 0; done < grange_length(from); done += COPY_SIZE) {
		size_t wanted = MIN(COPY_SIZE, grange_length(from) - done);
		size_t len = read(space, bytes, GPTR(from.start + done), wanted);

		if (len < wanted && !to->file)
			return -ENOMEM;
		for (size_t start = 0, end = 0; start < len; start = end + PAGE_SIZE) {
			for (end = start; end < len && (to->file || !page_is_zero(bytes + end));)
				end += PAGE_SIZE;
			if (end > start && write(space, GPTR(to->range.start + done + start),
						 bytes + start, end - start) < end - start)
				return -ENOMEM;
		}
	}
	return 0;
}

/*
 * A hostile stub could keep what is writable on the way: to add code of its own, or beyond its
 * limit on data. The other way needs forced writes, which not every host allows.
 */
static int map_and_copy(const struct mm_caller *caller, const struct mapping *from,
			const struct mapping *to)
{
	struct map_order protect = order_for(MEMORY_PROTECT, to->range);
	struct mapping filled = *to;

	if (to->flags & MAPPING_SHARED)
		return map_afresh(caller, to);
	if (!(to->prot & PROT_EXEC) && !caller->is_limited)
		filled.prot = PROT_READ | PROT_WRITE;
	protect.prot = host_prot(to->prot);
	protect.flags = stack_mark(to->flags);
	TRY(map_afresh(caller, &filled));
	TRY(copy_pages(caller->mm->space, from, &filled));
	return filled.prot == to->prot ? 0 : order_one(caller, protect);
}

/* Both copies exist for a while, and a limit may be below what is mapped already. */
static uint64_t limit_for_move(uint64_t limit, uint64_t listed, uint64_t extra)
{
	return MIN(MAX(limit, listed), TASK_SIZE) + extra;
}

int restored_move(const struct mm_caller *caller, const struct mapping *from,
		  const struct mapping *to, bool keep)
{
	const struct mm_sizes *listed = &caller->mm->sizes;
	struct mm_caller step = *caller;

	step.address_limit =
		limit_for_move(caller->address_limit, listed->total, grange_length(from->range));
	step.data_limit =
		limit_for_move(caller->data_limit, listed->data, grange_length(from->range));

	int error = map_and_copy(&step, from, to);

	if (error) {
		IGNORE(order_one(caller, order_for(MEMORY_UNMAP, to->range)));
		return error;
	}
	return keep ? map_afresh(caller, from)
		    : order_one(caller, order_for(MEMORY_UNMAP, from->range));
}

#include "lib/log.h"
#include "sentry/mm/list.h"

#define PLATFORM_PAGES_MAX ((int64_t)KIB(256))

void reckoning_count(struct reckoning *r, const struct mapping *m, int sign)
{
	int64_t bytes = (int64_t)grange_length(m->range) * sign;

	r->listed.total += bytes;
	if ((m->prot & PROT_WRITE) && !(m->flags & MAPPING_SHARED))
		r->listed.writable += bytes;
}

static bool is_the_platforms(int64_t excess)
{
	return excess >= 0 && excess <= PLATFORM_PAGES_MAX;
}

static bool agrees(struct reckoning *r, const struct footprint *has)
{
	const struct host_sizes excess = { (int64_t)has->mapped - r->listed.total,
					   (int64_t)has->writable - r->listed.writable };

	if (r->has_begun)
		return excess.total == r->excess.total && excess.writable == r->excess.writable;
	r->has_begun = true;
	r->excess = excess;
	return is_the_platforms(excess.total) && is_the_platforms(excess.writable);
}

/* The most that it can add, whatever the host has in its range. */
static struct host_sizes worst_growth(const struct map_order *o)
{
	bool may_be_data = (o->prot & PROT_WRITE) && !(o->flags & MAP_SHARED);
	int64_t length = (int64_t)o->length, target_length = (int64_t)o->target_length;

	if (o->op == MEMORY_REMAP) {
		length = target_length - (o->flags & MREMAP_DONTUNMAP ? 0 : length);
		return (struct host_sizes){ length, length };
	}
	return (struct host_sizes){ o->op == MEMORY_MAP ? length : 0, may_be_data ? length : 0 };
}

static bool fits(uint64_t has, uint64_t uncounted, int64_t growth, uint64_t limit)
{
	return growth <= 0 || has - MIN(has, uncounted) + (uint64_t)growth <= limit;
}

static bool changes_sizes(const struct map_order *o)
{
	return o->op == MEMORY_MAP || o->op == MEMORY_UNMAP || o->op == MEMORY_PROTECT ||
	       o->op == MEMORY_REMAP;
}

int reckon(const struct mm_caller *caller, const struct map_order *order)
{
	const struct mm_sizes *sizes = &caller->mm->sizes;
	struct reckoning *r = &caller->mm->reckoning;
	struct footprint has;

	if (!caller->is_limited || !changes_sizes(order))
		return 0;

	struct host_sizes growth = worst_growth(order);
	int error = stub_footprint_again(context_stub(caller->context), &has);

	if (is_hosts_refusal(error))
		return 0;
	if (!error && !r->disagrees && agrees(r, &has))
		return 0;
	if (!error && !r->disagrees)
		log_warning_once("the mappings of a process are not those that it was granted: the "
				 "host's figures now count for its RLIMIT_AS and RLIMIT_DATA");
	r->disagrees = true;
	if (error)
		return growth.total > 0 || growth.writable > 0 ? -ENOMEM : 0;
	return fits(has.mapped, sizes->first_stack, growth.total, caller->address_limit) &&
			       fits(has.writable, sizes->stack, growth.writable, caller->data_limit)
		       ? 0
		       : -ENOMEM;
}

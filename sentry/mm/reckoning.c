#include "lib/log.h"
#include "sentry/mm/list.h"

/* The stub's own pages, and patch areas. */
#define PLATFORM_ROOM (KIB(256) + PATCH_AREAS_MAX * PATCH_AREA_SIZE)

static bool makes_data(const struct map_order *o)
{
	return (o->prot & PROT_WRITE) && !(o->flags & MAP_SHARED);
}

/* What the host has where an order applies. For a move, that is where it comes from. */
struct found {
	struct grange range;
	uint64_t mapped, shared, writable;
};

static void add_found(void *argument, const struct host_mapping *m)
{
	struct found *found = argument;
	struct grange part = grange_common(found->range, m->range);
	uint64_t length = part.start < part.end ? grange_length(part) : 0;

	found->mapped += length;
	found->shared += m->is_shared ? length : 0;
	found->writable += m->is_writable && !m->is_shared ? length : 0;
}

/* With no `found`, the most that it could be. */
static struct host_sizes growth_by(const struct map_order *o, const struct found *found)
{
	uint64_t freed = o->flags & MREMAP_DONTUNMAP ? 0 : MIN(o->length, o->target_length);
	uint64_t data = makes_data(o) ? o->length - (found ? found->writable : 0) : 0;

	switch (o->op) {
	case MEMORY_MAP:
		return (struct host_sizes){ o->length - (found ? found->mapped : 0), data };
	case MEMORY_PROTECT:
		return (struct host_sizes){ 0, data && found ? data - found->shared : data };
	case MEMORY_REMAP:
		return (struct host_sizes){ o->target_length - freed,
					    !found || found->writable ? o->target_length - freed
								      : 0 };
	default:
		return (struct host_sizes){ 0 };
	}
}

static bool fits(uint64_t has, uint64_t growth, uint64_t uncounted, uint64_t limit)
{
	return !growth || has + growth <= uncounted || has + growth - uncounted <= limit;
}

/*
 * No less than check_growth() allows. Stacks are mapped ahead of need and are no data, and a limit
 * may be below what was mapped before it.
 */
static bool admit(const struct mm_caller *caller, const struct map_order *o,
		  struct host_sizes growth)
{
	const struct mm_sizes *listed = &caller->mm->sizes;
	struct host_sizes *most = &caller->mm->reckoning.most;
	uint64_t room = PLATFORM_ROOM + CUSHION_MAX;
	uint64_t stacks = listed->stack + (o->flags & MAP_GROWSDOWN ? growth.writable : 0);

	if (!fits(most->total, growth.total, room + listed->first_stack,
		  MAX(caller->address_limit, listed->total - listed->first_stack)) ||
	    !fits(most->writable, growth.writable, room + stacks,
		  MAX(caller->data_limit, listed->data)))
		return false;
	most->total += growth.total;
	most->writable += growth.writable;
	return true;
}

static int admit_by_hosts_list(const struct mm_caller *caller, const struct map_order *order)
{
	struct found found = { { order->start, order->start + order->length } };

	if (space_visit_mappings(caller->mm->space, (struct mapping_visitor){ add_found, &found }) <
	    0)
		return -ENOMEM;
	if (admit(caller, order, growth_by(order, &found)))
		return 0;
	log_warning_once("a process is refused memory: it has kept mappings behind the Sentry's "
			 "back, and they count for its RLIMIT_AS and RLIMIT_DATA");
	return -ENOMEM;
}

int reckon(const struct mm_caller *caller, const struct map_order *order)
{
	struct reckoning *r = &caller->mm->reckoning;
	struct host_sizes worst = growth_by(order, NULL);
	struct footprint has;

	if (!caller->is_limited || r->is_unknowable) {
		r->is_known = false;
		return 0;
	}
	if ((!worst.total && !worst.writable) || (r->is_known && admit(caller, order, worst)))
		return 0;

	int error = stub_footprint(context_stub(caller->context), &has);

	r->is_unknowable = is_hosts_refusal(error);
	if (error)
		return r->is_unknowable ? 0 : -ENOMEM;
	*r = (struct reckoning){ .is_known = true, .most = { has.mapped, has.writable } };
	return admit(caller, order, worst) ? 0 : admit_by_hosts_list(caller, order);
}

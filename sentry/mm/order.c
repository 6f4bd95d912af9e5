#include "sentry/mm/list.h"

int order_one(const struct mm_caller *caller, struct map_order order)
{
	TRY(reckon(caller, &order));
	return context_order(caller->context, &order, 1, NULL);
}

struct map_order order_for(enum memory_op op, struct grange range)
{
	return (struct map_order){
		.op = op,
		.fd = -1,
		.start = range.start,
		.length = grange_length(range),
	};
}

struct map_order order_to_advise(struct grange range, int advice)
{
	struct map_order order = order_for(MEMORY_ADVISE, range);

	order.flags = advice;
	return order;
}

int host_prot(int prot)
{
	return prot & PROT_WRITE ? prot | PROT_READ : prot;
}

struct map_order order_to_map(const struct mapping *m, int fd)
{
	struct map_order order = order_for(MEMORY_MAP, m->range);

	order.prot = host_prot(m->prot);
	order.flags = m->flags & MAPPING_SHARED ? MAP_SHARED : MAP_PRIVATE;
	if (m->flags & MAPPING_NORESERVE)
		order.flags |= MAP_NORESERVE;
	order.flags |= stack_mark(m->flags);
	order.fd = fd;
	order.offset = m->offset;
	return order;
}

int populate(const struct mm_caller *caller, struct grange range, bool for_writing)
{
	struct map_order order = order_for(MEMORY_TOUCH, range);

	order.prot = for_writing ? PROT_READ | PROT_WRITE : PROT_READ;
	return order_one(caller, order);
}

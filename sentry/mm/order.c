#include "sentry/mm/list.h"

int order_one(const struct mm_caller *caller, struct memory_order order)
{
	return context_order(caller->context, &order, 1, NULL);
}

struct memory_order order_for(enum memory_op op, struct grange range)
{
	return (struct memory_order){
		.op = op,
		.fd = -1,
		.start = range.start,
		.length = grange_length(range),
	};
}

int host_prot(int prot)
{
	return prot & PROT_WRITE ? prot | PROT_READ : prot;
}

struct memory_order order_to_map(const struct mapping *m, int fd)
{
	struct memory_order order = order_for(MEMORY_MAP, m->range);

	order.prot = host_prot(m->prot);
	order.flags = m->flags & MAPPING_SHARED ? MAP_SHARED : MAP_PRIVATE;
	if (m->flags & MAPPING_NORESERVE)
		order.flags |= MAP_NORESERVE;
	order.fd = fd;
	order.offset = m->offset;
	return order;
}

static int touch_page(struct context *c, gptr page, bool for_writing)
{
	uint32_t word = 0;

	if (for_writing)
		return context_exchange(c, page, &word, word);
	return context_read(c, &word, page, sizeof(word)) ? 0 : -EFAULT;
}

int populate(const struct mm_caller *caller, struct grange range, bool for_writing)
{
	for (uint64_t page = range.start; page < range.end; page += PAGE_SIZE)
		TRY(touch_page(caller->context, GPTR(page), for_writing));
	return 0;
}

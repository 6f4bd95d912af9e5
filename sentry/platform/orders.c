/* Turns orders about memory into the host calls that a stub makes. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "sentry/host/fd.h"
#include "sentry/platform/internal.h"
#include "sentry/platform/stub/mailbox.h"

static bool maps_file(const struct map_order *order)
{
	return order->op == MEMORY_MAP && order->fd >= 0;
}

static struct sys_args map_call(const struct map_order *o, int reserved_fd)
{
	uint64_t hints = (uint64_t)o->flags & (MAP_NORESERVE | MAP_POPULATE);
	uint64_t sharing = o->flags & MAP_SHARED ? MAP_SHARED : MAP_PRIVATE;

	if (o->fd < 0)
		return (struct sys_args){ SYS_mmap,
					  { o->start, o->length, (uint64_t)o->prot,
					    MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | hints,
					    UINT64_MAX, 0 } };
	return (struct sys_args){ SYS_mmap,
				  { o->start, o->length, (uint64_t)o->prot,
				    MAP_FIXED | sharing | hints, (uint64_t)reserved_fd,
				    o->offset } };
}

static struct sys_args remap_call(const struct map_order *o)
{
	bool moves = o->target != o->start;
	uint64_t flags = moves ? MREMAP_MAYMOVE | MREMAP_FIXED | (o->flags & MREMAP_DONTUNMAP) : 0;

	BUG_ON(o->target > GUEST_TOP || o->target_length > GUEST_TOP - o->target);
	return (struct sys_args){
		SYS_mremap, { o->start, o->length, o->target_length, flags, moves ? o->target : 0 }
	};
}

static struct sys_args host_call_for(const struct map_order *o, int reserved_fd)
{
	uint64_t prot = (uint64_t)o->prot;

	BUG_ON(o->start > GUEST_TOP || o->length > GUEST_TOP - o->start);
	BUG_ON(prot & ~(uint64_t)(PROT_READ | PROT_WRITE | PROT_EXEC));
	switch (o->op) {
	case MEMORY_MAP:
		return map_call(o, reserved_fd);
	case MEMORY_UNMAP:
		return (struct sys_args){ SYS_munmap, { o->start, o->length } };
	case MEMORY_PROTECT:
		return (struct sys_args){ SYS_mprotect, { o->start, o->length, prot } };
	case MEMORY_ADVISE:
		return (struct sys_args){ SYS_madvise,
					  { o->start, o->length, (uint64_t)o->flags } };
	case MEMORY_REMAP:
		return remap_call(o);
	case MEMORY_TOUCH:
		return (struct sys_args){ ORDER_TOUCH, { o->start, o->length, prot & PROT_WRITE } };
	default:
		return (struct sys_args){ ORDER_ZERO, { o->start, o->length } };
	}
}

static int lend_file(struct stub *stub, int fd)
{
	if (stub->reserved_fd >= 0)
		return host_replace(fd, stub->reserved_fd);
	stub->reserved_fd = TRY(host_dup(fd));
	return 0;
}

/* Sends as many orders as can go together: the stub has one number for a file. */
static int send_batch(struct context *c, const struct map_order *orders, size_t count, size_t *done)
{
	struct sys_args calls[ORDERS_MAX];
	size_t len = 0;

	*done = 0;
	if (context_lost(c) || c->parting_count)
		return -ESRCH;
	for (int lent = -1; len < MIN(count, (size_t)ORDERS_MAX); len++) {
		if (maps_file(&orders[len]) && orders[len].fd != lent) {
			if (lent >= 0)
				break;
			lent = orders[len].fd;
			TRY(lend_file(c->stub, lent));
		}
		calls[len] = host_call_for(&orders[len], c->stub->reserved_fd);
	}
	int64_t result = platform->call(c, calls, len, done);

	stub_credit_orders(c->stub, len);
	return (int)MIN(result, 0);
}

int context_order(struct context *c, const struct map_order *orders, size_t count, size_t *done)
{
	size_t total = 0;
	int error = 0;

	window_forget(&c->window);
	for (size_t sent; total < count && !error; total += sent)
		error = send_batch(c, orders + total, count - total, &sent);
	if (done)
		*done = total;
	return error;
}

bool context_takes_parting_orders(const struct context *c)
{
	return platform->takes_parting_orders && c->in_call && !c->regs_loaded;
}

int context_order_on_parting(struct context *c, const struct map_order *orders, size_t count)
{
	BUG_ON(c->parting_count || count > PARTING_ORDERS_MAX);
	if (context_lost(c))
		return -ESRCH;
	for (size_t i = 0; i < count; i++) {
		if (maps_file(&orders[i]))
			TRY(lend_file(c->stub, orders[i].fd));
		c->parting[i] = host_call_for(&orders[i], c->stub->reserved_fd);
	}
	c->parting_count = count;
	return 0;
}

bool context_has_parting_orders(const struct context *c)
{
	return c->parting_count;
}

void context_add_cushion(struct context *c, uint64_t size)
{
	const struct map_order order = { MEMORY_MAP,   PROT_READ | PROT_WRITE,
					 MAP_POPULATE, -1,
					 STUB_END,     size };
	const struct sys_args call = map_call(&order, -1);
	size_t done;

	c->stub->space->has_cushion = true;
	window_forget(&c->window);
	platform->call(c, &call, 1, &done);
}

void context_drop_cushion(struct context *c)
{
	const struct sys_args call = { SYS_munmap, { STUB_END, CUSHION_MAX } };
	size_t done;

	window_forget(&c->window);
	platform->call(c, &call, 1, &done);
}

bool space_has_cushion(const struct space *s)
{
	return s->has_cushion;
}

int context_exchange(struct context *c, gptr word, uint32_t *expected, uint32_t desired)
{
	const struct sys_args order = { ORDER_EXCHANGE, { word.addr, *expected, desired } };
	size_t done;

	window_forget(&c->window);
	*expected = (uint32_t)TRY(platform->call(c, &order, 1, &done));
	return 0;
}

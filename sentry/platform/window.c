#include <sys/mman.h>

#include "sentry/platform/internal.h"
#include "sentry/platform/stub/mailbox.h"

#define RESULTS_LIMIT (WINDOW_SIZE - ORDERS_MAX * sizeof(struct sys_args))

_Static_assert(PREFETCH_MAX + STRING_PREFETCH_MAX < RESULTS_LIMIT, "prefetching leaves room");

void window_refill(struct window *w, const struct window_part fetched[PREFETCH_PER_CALL])
{
	w->fetched[0] = fetched[0];
	w->fetched[1] = fetched[1];
	w->results_start = (uint32_t)window_after(fetched[1].offset + fetched[1].length);
	window_results_sent(w);
}

void window_results_sent(struct window *w)
{
	w->results_end = w->results_start;
	w->result_count = 0;
}

void *window_tail(struct window *w)
{
	return w->bytes + w->results_end;
}

void window_forget(struct window *w)
{
	for (size_t i = 0; i < PREFETCH_PER_CALL; i++)
		w->fetched[i].length = 0;
}

static bool overlaps(const struct window_part *part, uint64_t address, size_t len)
{
	return address < part->address + part->length && part->address < address + len;
}

static void forget_range(struct window *w, uint64_t address, size_t len)
{
	for (size_t i = 0; i < PREFETCH_PER_CALL; i++) {
		if (overlaps(&w->fetched[i], address, len))
			w->fetched[i].length = 0;
	}
}

/* Stores the waiting results ourselves, if a direct access to this range must come after them. */
static void flush_before(struct context *c, uint64_t address, size_t len)
{
	struct window *w = &c->window;
	bool needed = false;

	for (size_t i = 0; i < w->result_count; i++)
		needed |= overlaps(&w->results[i], address, len);
	if (!needed)
		return;
	for (size_t i = 0; i < w->result_count; i++) {
		const struct window_part *part = &w->results[i];

		space_write(c->stub->space, GPTR(part->address), w->bytes + part->offset,
			    part->length);
	}
	window_results_sent(w);
}

const void *context_peek(struct context *c, gptr src, size_t *len)
{
	struct window *w = &c->window;

	for (size_t i = 0; i < PREFETCH_PER_CALL; i++) {
		uint64_t skipped = src.addr - w->fetched[i].address;

		if (skipped < w->fetched[i].length) {
			*len = MIN(*len, w->fetched[i].length - skipped);
			return w->bytes + w->fetched[i].offset + skipped;
		}
	}
	return NULL;
}

void *context_reserve(struct context *c, size_t len)
{
	struct window *w = &c->window;
	size_t start = w->results_end + sizeof(struct result);

	if (!w->bytes || w->result_count == WINDOW_RESULTS_MAX || start > RESULTS_LIMIT ||
	    len > RESULTS_LIMIT - start)
		return NULL;
	return w->bytes + start;
}

void context_commit(struct context *c, gptr dst, size_t len)
{
	struct window *w = &c->window;
	uint32_t start = w->results_end + (uint32_t)sizeof(struct result);

	if (!len)
		return;
	BUG_ON(!context_reserve(c, len));
	*(struct result *)window_tail(w) = (struct result){ dst.addr, len };
	w->results[w->result_count++] = (struct window_part){ dst.addr, start, (uint32_t)len };
	w->results_end = start + (uint32_t)window_after(len);
	forget_range(w, dst.addr, len);
}

size_t context_read(struct context *c, void *dst, gptr src, size_t len)
{
	size_t fetched = len;
	const void *bytes = context_peek(c, src, &fetched);

	if (bytes && fetched == len) {
		memcpy(dst, bytes, len);
		return len;
	}
	flush_before(c, src.addr, len);
	return space_read(c->stub->space, dst, src, len);
}

size_t context_write(struct context *c, gptr dst, const void *src, size_t len)
{
	forget_range(&c->window, dst.addr, len);
	flush_before(c, dst.addr, len);
	return space_write(c->stub->space, dst, src, len);
}

/*
 * Has the stub bring the pages in. If our own write met the memory limit, it would keep the memory
 * of the process that the host kills for that, and the host would go on to kill another. A buffer
 * that is used again makes no process grow, so it is spared the order.
 */
static void touch_for_writing(struct context *c, gptr dst, size_t len)
{
	struct grange pages = { ALIGN_DOWN(dst.addr, PAGE_SIZE), dst.addr + len };
	struct grange *last = &c->window.touched;
	const struct map_order order = { MEMORY_TOUCH, PROT_WRITE, .start = pages.start,
					 .length = pages.end - pages.start };

	if (pages.start >= last->start && pages.end <= last->end)
		return;
	*last = pages;
	IGNORE(context_order(c, &order, 1, NULL)); /* the write meets the same fault */
}

size_t context_write_later(struct context *c, gptr dst, const void *src, size_t len)
{
	void *room = context_reserve(c, len);

	if (!room && len >= PAGE_SIZE)
		touch_for_writing(c, dst, len);
	if (!room || !len)
		return context_write(c, dst, src, len);
	memcpy(room, src, len);
	context_commit(c, dst, len);
	return len;
}

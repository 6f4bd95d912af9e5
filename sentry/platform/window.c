/*
 * While we are in process_vm_readv or process_vm_writev, the host cannot free that stub's memory.
 * If it kills the stub for lack of memory meanwhile, it finds that nothing came of it, and kills
 * the next process; and again, for as long as our own copy waits for a page. So what is long, or
 * likely to need pages, is copied by the stub. Without a window, it brings in the pages of a short
 * one.
 */
#include "sentry/platform/internal.h"
#include "sentry/platform/stub/mailbox.h"
#include "sentry/sync/lock.h"

#define RESULTS_LIMIT (WINDOW_SIZE - ORDERS_MAX * sizeof(struct sys_args))
#define PIECE_ALIGNMENT 64
#define LONG_COPY KIB(32) /* below this, an order costs more than the copy */

_Static_assert(PREFETCH_MAX + STRING_PREFETCH_MAX < RESULTS_LIMIT, "prefetching leaves room");
_Static_assert(WINDOW_SIZE - RESULTS_LIMIT > sizeof(struct sys_args) + PIECE_ALIGNMENT,
	       "results leave room for a piece");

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

/* The window's room for a piece, after the results that wait and one order. */
static struct window_part next_piece(const struct window *w, uint64_t address, size_t len)
{
	size_t offset = ALIGN_UP(w->results_end + sizeof(struct sys_args), PIECE_ALIGNMENT);

	return (struct window_part){ address, (uint32_t)offset,
				     (uint32_t)MIN(len, WINDOW_SIZE - offset) };
}

/* Each order earns a stub that is being pressed a slice, and the guest chooses how many these are.
 */
static bool order_piece(struct context *c, uint64_t nr, struct window_part piece)
{
	const struct sys_args order = { nr, { piece.address, piece.length, piece.offset } };
	size_t done;

	if (context_lost(c) || c->parting_count || c->stub->pressure.on)
		return false;
	int64_t result = platform->call(c, &order, 1, &done);

	stub_credit_orders(c->stub, 1);
	window_refill(&c->window, (struct window_part[PREFETCH_PER_CALL]){ 0 });
	return result >= 0;
}

/* These two return how far the stub came. Only a copy of our own can tell where a fault lies. */
static size_t fetch_in_pieces(struct context *c, uint8_t *dst, gptr src, size_t len)
{
	struct window *w = &c->window;
	size_t done = len;
	const void *prefetched = context_peek(c, src, &done);

	if (prefetched)
		UNLOCKED(memcpy(dst, prefetched, done));
	else
		done = 0;
	for (struct window_part piece; done < len; done += piece.length) {
		piece = next_piece(w, src.addr + done, len - done);
		if (!order_piece(c, ORDER_FETCH, piece))
			break;
		UNLOCKED(memcpy(dst + done, w->bytes + piece.offset, piece.length));
	}
	return done;
}

static size_t store_in_pieces(struct context *c, gptr dst, const uint8_t *src, size_t len)
{
	struct window *w = &c->window;
	size_t done = 0;

	for (struct window_part piece; done < len; done += piece.length) {
		piece = next_piece(w, dst.addr + done, len - done);
		UNLOCKED(memcpy(w->bytes + piece.offset, src + done, piece.length));
		if (!order_piece(c, ORDER_STORE, piece))
			break;
	}
	return done;
}

static bool is_driven_by_caller(const struct context *c)
{
	return c->driver == sleeper_current();
}

size_t context_read(struct context *c, void *dst, gptr src, size_t len)
{
	size_t fetched = len, done = 0;
	const void *bytes = context_peek(c, src, &fetched);

	if (bytes && fetched == len) {
		memcpy(dst, bytes, len);
		return len;
	}
	if (len >= LONG_COPY && is_driven_by_caller(c))
		done = c->window.bytes ? fetch_in_pieces(c, dst, src, len)
				       : platform->shuttle(c, dst, src, len, false);
	if (!c->window.bytes && len - done >= PAGE_SIZE && is_driven_by_caller(c))
		platform->bring_in(c, (struct grange){ src.addr + done, src.addr + len }, false);
	flush_before(c, src.addr + done, len - done);
	return done +
	       space_read(c->stub->space, (uint8_t *)dst + done, gptr_add(src, done), len - done);
}

size_t context_write(struct context *c, gptr dst, const void *src, size_t len)
{
	forget_range(&c->window, dst.addr, len);
	flush_before(c, dst.addr, len);
	return space_write(c->stub->space, dst, src, len);
}

static size_t write_with_stub(struct context *c, gptr dst, const uint8_t *src, size_t len)
{
	size_t done = 0;

	if (c->window.bytes)
		done = store_in_pieces(c, dst, src, len);
	else if (len >= LONG_COPY)
		done = platform->shuttle(c, (void *)src, dst, len, true);
	if (!c->window.bytes && done < len)
		platform->bring_in(c, (struct grange){ dst.addr + done, dst.addr + len }, true);
	return done + context_write(c, gptr_add(dst, done), src + done, len - done);
}

size_t context_write_later(struct context *c, gptr dst, const void *src, size_t len)
{
	void *room = context_reserve(c, len);

	if (!len)
		return 0;
	if (!room && len < PAGE_SIZE && !is_driven_by_caller(c))
		return context_write(c, dst, src, len);
	if (!room)
		return write_with_stub(c, dst, src, len);
	memcpy(room, src, len);
	context_commit(c, dst, len);
	return len;
}

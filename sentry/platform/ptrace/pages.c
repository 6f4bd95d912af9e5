/*
 * Having the stub fault pages in before we copy them; window.c says why. An order costs as much as
 * a guest's call, so the pages of the last ones are remembered. That is only a hint: a copy works
 * without it.
 */
#include <sys/mman.h>

#include "sentry/platform/ptrace/tracee.h"

/* Beside a page's address. */
enum {
	KNOWN_READABLE = 1,
	KNOWN_WRITABLE = 2
};

/* True if the page was not known to be so. */
static bool remember(struct traced_space *s, uint64_t page, bool writable)
{
	uint64_t *known = &s->known_pages[page / PAGE_SIZE % KNOWN_PAGES];
	uint64_t wanted = page | (writable ? KNOWN_WRITABLE : KNOWN_READABLE);

	if (*known == wanted || *known == (page | KNOWN_WRITABLE))
		return false;
	*known = wanted;
	return true;
}

void tracee_bring_in(struct context *c, struct grange range, bool for_writing)
{
	uint64_t start = ALIGN_DOWN(range.start, PAGE_SIZE);
	const struct map_order order = { MEMORY_TOUCH, for_writing ? PROT_WRITE : PROT_READ,
					 .start = start, .length = range.end - start };
	bool needed = false;

	if (range.end > GUEST_TOP) /* the vDSO */
		return;
	for (uint64_t page = start; page < range.end; page += PAGE_SIZE)
		needed |= remember(traced_space_of(c), page, for_writing);
	if (needed)
		IGNORE(context_order(c, &order, 1, NULL)); /* the copy meets the same fault */
}

void tracee_forget_pages(struct context *c)
{
	memset(traced_space_of(c)->known_pages, 0, sizeof(traced_space_of(c)->known_pages));
}

/*
 * The calls that change an address space. Each takes the guest's own arguments, checks them as
 * Linux does, takes the layout's mutex and yields. Only a task of that address space calls them.
 */
#pragma once

#include "sentry/mm/mm.h"

/* After the C library's header, whose names it defines again. */
#include <linux/mman.h>

#define PROT_ALL (PROT_READ | PROT_WRITE | PROT_EXEC)

/* Where Linux's user addresses end. Those from GUEST_TOP up are valid, but never the guest's. */
#define TASK_SIZE UINT64_C(0x7ffffffff000)

/* Who asks, and under which limits, in bytes. */
struct mm_caller {
	struct mm *mm;
	struct context *context;
	uint64_t address_limit, data_limit, stack_limit;
	uint64_t lock_limit; /* unlimited with CAP_IPC_LOCK */
	/*
	 * The result is that of the guest's call, and nothing else is left to do: so the stub may
	 * be given a parting order. For mm_map(), mm_unmap(), mm_protect(), mm_brk() and
	 * mm_advise().
	 */
	bool ends_call;
	bool is_limited; /* `address_limit` or `data_limit` is set, and a stub could get round it */
};

struct mmap_call {
	uint64_t address, length, offset;
	int prot, flags;
	struct mappable *file; /* NULL with MAP_ANONYMOUS */
	/* Makes the file behind memory that is both anonymous and shared. Yields. */
	int (*create_shared)(uint64_t size, struct mappable **ret);
};

/* These three return an address. */
MUST_USE long mm_map(const struct mm_caller *caller, const struct mmap_call *call);
MUST_USE long mm_remap(const struct mm_caller *caller, uint64_t address, uint64_t old_length,
		       uint64_t new_length, uint64_t flags, uint64_t new_address);
MUST_USE long mm_brk(const struct mm_caller *caller, uint64_t brk);

MUST_USE int mm_unmap(const struct mm_caller *caller, uint64_t address, uint64_t length);
MUST_USE int mm_protect(const struct mm_caller *caller, uint64_t address, uint64_t length,
			uint64_t prot);
MUST_USE int mm_advise(const struct mm_caller *caller, uint64_t address, uint64_t length,
		       int advice);
MUST_USE int mm_sync(const struct mm_caller *caller, uint64_t address, uint64_t length, int flags);

/* After EVENT_REFUSAL: undoes the call, and gives its new result. Yields. */
MUST_USE long mm_take_back(struct mm *mm, int error);

/* remap_file_pages(): shows other pages of the same file in part of a shared mapping. */
MUST_USE int mm_rearrange(const struct mm_caller *caller, uint64_t address, uint64_t length,
			  uint64_t page);

/* Checks advice that is only a hint, for any address space. Does not yield. */
MUST_USE int mm_check_hint(const struct mm *mm, uint64_t address, uint64_t length, int advice);

/* For the run loop, when context_hot_site() names a site. Yields, unless the layout is busy. */
void mm_patch(const struct mm_caller *caller, uint64_t site);

/* After a fault on an unmapped address: 0 if a stack above it has grown to cover it. */
MUST_USE int mm_grow_stack(const struct mm_caller *caller, uint64_t address);

/*
 * The whole pages from an address on. -EINVAL if it is not that of a page, -ERANGE if they would
 * wrap around. The result may reach beyond GUEST_TOP.
 */
MUST_USE int page_range(uint64_t address, uint64_t length, struct grange *ret);

/*
 * A guest address space: the list of its mappings, which is the Sentry's. The Sentry picks every
 * address and the stub carries out its orders; the host does the paging.
 *
 * One mutex per address space orders changes of layout, and forks, across the wait for the stub.
 * Only tasks of that address space take it. Readers do not: whenever the kernel lock is free the
 * list is consistent. Nothing here yields unless it says so. mm/layout.h changes the layout.
 */
#pragma once

#include <sys/mman.h>

#include "sentry/mm/mappable.h"
#include "sentry/platform/platform.h"

struct mm;

enum {
	MAX_MAP_COUNT = 65530,
	AUXV_WORDS = 48
};

enum mapping_flag {
	MAPPING_SHARED = 1 << 0,
	MAPPING_STACK = 1 << 1, /* the first thread's: all that it may grow to */
	MAPPING_HEAP = 1 << 2,
	MAPPING_GROWSDOWN = 1 << 3,
	MAPPING_NORESERVE = 1 << 4,
	MAPPING_LOCKED = 1 << 5,
	MAPPING_LOCKED_ON_FAULT = 1 << 6,
	MAPPING_DONTFORK = 1 << 7,
	MAPPING_WIPEONFORK = 1 << 8,
	MAPPING_DONTDUMP = 1 << 9,
	MAPPING_HUGEPAGE = 1 << 10,
	MAPPING_NOHUGEPAGE = 1 << 11,
	MAPPING_SEALED = 1 << 12,
	MAPPING_PATCH_AREA = 1 << 13, /* the platform's, and hidden from the guest */
};

struct mapping {
	struct grange range;
	uint64_t offset;
	struct mappable *file; /* NULL: private anonymous memory */
	uint32_t flags;
	uint8_t prot, max_prot;
	uint16_t policy; /* the NUMA mode and its flags */
};

/* What /proc shows of the running program, and prctl(PR_SET_MM) sets. */
struct mm_program {
	struct grange code, data, arguments, environment;
	uint64_t brk_start, brk, stack_start;
	uint64_t auxv[AUXV_WORDS]; /* pairs, ending with AT_NULL */
	int dumpable;              /* as PR_GET_DUMPABLE gives it */
	unsigned user_ns_level;    /* see task_memory_user_ns() */
};

/* In bytes, as /proc/PID/status has them. */
struct mm_sizes {
	uint64_t total, peak, data, stack, code, locked;
	uint64_t first_stack; /* the part of `stack` that is the first thread's */
};

/* The executable's open file, which also keeps writers out. Whoever sets it knows its type. */
struct mm_executable {
	void *file;
	void (*get)(void *file);
	void (*put)(void *file);
};

/* An empty address space, for a fresh context. */
MUST_USE int mm_create(struct space *space, struct mm **ret);

/* Tasks that share an address space each hold a reference. */
struct mm *mm_get(struct mm *mm);
void mm_put(struct mm *mm);
bool mm_is_shared(const struct mm *mm);
bool mm_is_changing(const struct mm *mm); /* its mutex is held */

DEFINE_DROP(mm, mm_put)

/* A watcher does not keep the mappings. mm_get_watched() is NULL once they have gone. */
struct mm *mm_watch(struct mm *mm);
void mm_unwatch(struct mm *mm);
struct mm *mm_get_watched(struct mm *mm);

/*
 * context_clone(), and the child's address space: a copy for CLONE_KIND_FORK, else a reference to
 * this one. `parent` is the caller's context. Yields.
 */
MUST_USE int mm_clone(struct mm *mm, struct context *parent, enum clone_kind kind,
		      struct context **ret_context, struct mm **ret_mm);

/*
 * The new task's own thread calls this after a fork, before anything else that uses its context:
 * it carries out MADV_DONTFORK and MADV_WIPEONFORK, and drops the parent's cushion. Yields if there
 * is any of these. A process that shares its parent's address space has nothing to finish.
 */
MUST_USE int mm_finish_fork(struct mm *mm, struct context *child);

/* Restores the original code and patches no more, so that a debugger can step through it. Yields.
 */
void mm_end_patching(struct mm *mm);

/* context_close_bypasses(), for a task of that address space. Yields. */
MUST_USE int mm_close_bypasses(struct mm *mm, struct context *c, unsigned which);

struct space *mm_space(struct mm *mm);
struct mm_program *mm_program(struct mm *mm);
void mm_sizes(const struct mm *mm, struct mm_sizes *ret);

/*
 * The mapping that holds `address`, and the first that ends above it; or NULL. Neither shows patch
 * areas or the vDSO (platform_vdso()). The pointer is good until the caller yields.
 */
const struct mapping *mm_find(const struct mm *mm, uint64_t address);
const struct mapping *mm_next(const struct mm *mm, uint64_t address);

/* Whether the page may have come from a snapshot, and so hold something though it is not resident.
 */
bool mm_is_restored(const struct mm *mm, uint64_t page);

/* How many of the `len` bytes at `start` are mapped so as to allow `prot`, or just mapped. */
size_t mm_accessible(const struct mm *mm, gptr start, size_t len, int prot);

/* Whether another address space could see a store made in this one. */
bool mm_has_shared_writable(const struct mm *mm);
uint64_t mm_shared_writable_size(const struct mm *mm);

/* The `file` that was set, borrowed; or NULL. Setting takes a reference of its own. */
void *mm_executable(const struct mm *mm);
void mm_set_executable(struct mm *mm, struct mm_executable executable);

/*
 * Whether private futexes are still the host's (SHORTCUT_FUTEX). All who share the space must
 * agree, so end it through futex_end_shortcut(). A fork inherits the state.
 */
bool mm_futex_shortcut(const struct mm *mm);
void mm_end_futex_shortcut(struct mm *mm);

/* Where address spaces meet the rest of the kernel: a task's limits, and shared memory. */
#pragma once

#include "sentry/mm/layout.h"

struct guest_io;
struct process;
struct task;

struct mm_caller memory_caller(const struct task *t);

/* The calling task, for mm/layout.h; good until the end of the block. */
#define MM_CALLER(t) ((const struct mm_caller[]){ memory_caller(t) })

/* The same, where the result goes straight back to the guest. */
struct mm_caller memory_last_caller(const struct task *t);
#define MM_LAST_CALLER(t) ((const struct mm_caller[]){ memory_last_caller(t) })

/*
 * Before a limit, a filter or a tracer comes to judge the calls that `target` makes about memory:
 * closes its stub's bypasses. `t` is the caller. Yields; -ENOMEM.
 */
MUST_USE int memory_confine(struct task *t, const struct task *target);

/* The same for a task with a new address space, if it has such rules. A failure kills it. */
void memory_confine_if_ruled(struct task *t);

/* After SEGV_MAPERR: whether a stack has grown over the address, so that the guest may go on. */
bool memory_fault_grows_stack(struct task *t, uint64_t address);

/* Before mm_map(), for the sake of other processes if this mapping fills the memory. Yields. */
void memory_cushion_mapping(struct task *t, const struct mmap_call *call);

/* Zeroed memory that several address spaces can map: that of MAP_SHARED | MAP_ANONYMOUS. */
MUST_USE int shared_memory_create(uint64_t size, struct mappable **ret);

/* For such memory: a grant, perhaps of reading only, which may yield; and the bytes that it takes.
 */
MUST_USE int shared_memory_grant(struct mappable *m, bool writable, struct map_grant *ret);
uint64_t shared_memory_resident(struct mappable *m);
int shared_memory_fd(struct mappable *m); /* borrowed */
extern const struct object_type shared_memory_object;

/* mincore(), for a range of whole pages. Yields. */
MUST_USE int memory_report_residency(struct task *t, struct grange range, gptr vector);

/* 1 or 0. Yields. */
MUST_USE int memory_page_is_resident(struct process *p, uint64_t address);

/* process_vm_readv() and process_vm_writev(); the addresses of `remote` are in `mm`. Yields. */
MUST_USE ssize_t memory_transfer(struct guest_io *local, struct mm *mm, struct guest_io *remote,
				 bool write);

/* Where address spaces meet the rest of the kernel: a task's limits, and shared memory. */
#pragma once

#include "sentry/mm/layout.h"

struct task;

struct mm_caller memory_caller(const struct task *t);

/* The calling task, for mm/layout.h; good until the end of the block. */
#define MM_CALLER(t) ((const struct mm_caller[]){ memory_caller(t) })

/* After SEGV_MAPERR: whether a stack has grown over the address, so that the guest may go on. */
bool memory_fault_grows_stack(struct task *t, uint64_t address);

/* Zeroed memory that several address spaces can map: that of MAP_SHARED | MAP_ANONYMOUS. */
MUST_USE int shared_memory_create(uint64_t size, struct mappable **ret);

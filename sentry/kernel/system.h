/*
 * The machine as a container sees it: who the kernel is, and how much memory and processor time are
 * in use. The figures are the container's own, and are worked out only when they are asked for.
 */
#pragma once

#include "sentry/abi/system.h"
#include "sentry/abi/time.h"

#define KERNEL_NAME "Linux"
#define KERNEL_RELEASE "6.12.0-redoubt"
#define KERNEL_VERSION "#1 SMP PREEMPT_DYNAMIC Redoubt"
#define KERNEL_BANNER KERNEL_NAME " version " KERNEL_RELEASE " (redoubt) (gcc) " KERNEL_VERSION "\n"

struct container;
struct process;

enum {
	LOAD_AVERAGES = 3,
	UUID_SIZE = 16
};

/* In bytes. */
struct resident {
	uint64_t anonymous, file;
};

struct memory_figures {
	uint64_t total, available;
	uint64_t kernel; /* the Sentry's heap */
	struct resident resident;
};

struct cpu_figures {
	int64_t user_time, system_time, idle_time;
};

struct task_figures {
	unsigned tasks, running;
};

struct system_state {
	uint8_t boot_id[UUID_SIZE];
	size_t log_read; /* how much of the kernel's log has been taken */
	bool log_cleared;

	struct resident resident;
	int64_t resident_until;
	uint64_t peak_memory;
	struct cpu_figures cpu; /* as last reported, so that no figure goes back */
	uint64_t loads[LOAD_AVERAGES];
	int64_t load_time, load_cpu_time;
};

/* Borrowed. Made on first use. */
MUST_USE int system_state(struct container *c, struct system_state **ret);

struct task_figures system_tasks(const struct container *c);

/* When the guest's monotonic clock was 0, in seconds of the time of day. */
int64_t system_boot_time(void);

void random_bytes(void *buffer, size_t len);
void random_uuid(uint8_t ret[UUID_SIZE]);

/* The rest yield. A process that has no memory, or whose stub cannot be asked, has zeroes. */
struct resident process_resident(struct process *p);
MUST_USE int system_memory(struct container *c, struct memory_figures *ret);
MUST_USE int system_cpu(struct container *c, struct cpu_figures *ret);

/* Scaled by ABI_LOAD_SHIFT. They count the tasks that ran, not those that waited to. */
MUST_USE int system_loads(struct container *c, uint64_t ret[LOAD_AVERAGES]);

/* Linux's layouts for processes, their limits and what they have used. */
#pragma once

#include <sys/resource.h>

#include "sentry/abi/time.h"

enum {
	TASK_COMM_SIZE = 16,
	CLOCK_TICKS_PER_SEC = 100,
	ABI_PIDFD_NONBLOCK = 04000,
	ABI_PIDFD_THREAD = 0200,
};

/* Linux's TASK_SIZE_MAX, which bounds a segment's base. */
#define USER_ADDRESS_LIMIT UINT64_C(0x7ffffffff000)

#define NS_PER_TICK (NS_PER_SEC / CLOCK_TICKS_PER_SEC)

struct abi_rlimit {
	uint64_t soft, hard;
};

struct abi_rusage {
	struct abi_timeval user_time, system_time;
	int64_t peak_resident_kib, unused_sizes[3], minor_faults, major_faults, unused_counts[6];
	int64_t voluntary_switches, forced_switches;
};
_Static_assert(sizeof(struct abi_rusage) == 144, "Linux x86-64 layout");

struct abi_tms {
	int64_t user_ticks, system_ticks, children_user_ticks, children_system_ticks;
};

struct abi_clone_args {
	uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls;
	uint64_t set_tid, set_tid_size, cgroup;
};

struct abi_sched_attr {
	uint32_t size;
	int32_t policy;
	uint64_t flags;
	int32_t nice, priority;
	uint64_t runtime, deadline, period;
	uint32_t utilization_min, utilization_max;
};

struct abi_pidfd_info {
	uint64_t mask, cgroup;
	int32_t pid, process, parent;
	struct {
		uint32_t uid, gid;
	} ids[4]; /* real, effective, saved and for files */
	int32_t exit_status;
};
_Static_assert(sizeof(struct abi_pidfd_info) == 64, "Linux x86-64 layout");

struct abi_kcmp_epoll_slot {
	int32_t epoll_fd, fd;
	uint32_t nth;
};

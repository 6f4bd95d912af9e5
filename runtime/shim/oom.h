/*
 * Telling containerd when the kernel has killed one of a container's processes for lack of memory.
 * What counts is the cgroup's tally of kills: version 1 also wakes those who watch the victim's
 * neighbours in a pod. These need the lock.
 */
#pragma once

#include "runtime/cgroup/live.h"

/* All zeroes watches nothing. */
struct oom_monitor {
	const char *id;
	struct oom_watch watch;
	uint64_t kills;
	int stop;
	bool running;
};

/* The arguments must outlast the monitor. */
MUST_USE int oom_monitor_start(struct oom_monitor *monitor, const char *id,
			       const struct cgroup *cg);

/* Publishes an event if there is a new kill. */
void oom_monitor_check(struct oom_monitor *monitor);

/* It yields. */
void oom_monitor_stop(struct oom_monitor *monitor);

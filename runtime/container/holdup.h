/*
 * Waiting for a process that has been killed. No signal ends some of Linux's waits: for a disk, for
 * a request that a FUSE server has read, and for that server to hear that a file is closed.
 * Nor does a process die that cgroup v1 has frozen, as a `pause` may do at any moment. So both of
 * these thaw the `cgroups` of one that lingers.
 */
#pragma once

#include "runtime/container/child.h"

enum holdup_patience {
	HOLDUP_PATIENT,
	HOLDUP_HASTY, /* gives up sooner if a FUSE server has stopped answering */
	HOLDUP_SPENT, /* it has had its time while another was waited for */
};

/* -EBUSY, with a message that says who waits for what, if it does not exit in time. */
MUST_USE int holdup_await_exit(const struct child *killed, const string_list *cgroups,
			       enum holdup_patience patience);

/*
 * For one that is given up on. Success means that Linux has taken a SIGKILL for it and for each of
 * its descendants, so that none of them will run another instruction of its own.
 */
MUST_USE int holdup_doom(const struct child *c);

/* For one that is left to finish its work. */
bool holdup_exits_within(const struct child *c, const string_list *cgroups, int milliseconds);

/*
 * The host cgroup that holds all of a sandbox's processes, on v1, hybrid and v2 hosts.
 *
 * Moving a process from outside takes a host-wide lock and several milliseconds. So nothing is
 * moved: a child is born into the v2 hierarchy, and puts its own single thread into the v1 ones.
 */
#pragma once

#include "oci/config.h"

enum cgroup_hierarchy {
	CGROUP_MEMORY,
	CGROUP_CPU,
	CGROUP_CPUACCT,
	CGROUP_PIDS,
	CGROUP_FREEZER,
	CGROUP_CPUSET,
	CGROUP_UNIFIED,
	CGROUP_HIERARCHIES
};

/* All zeroes is no cgroup. */
struct cgroup {
	const char *dirs[CGROUP_HIERARCHIES]; /* NULL where it has none */
	bool v2;                              /* the controllers are in the unified hierarchy */
	string_list made;                     /* parents first */
};

struct cgroup_request {
	const char *path; /* linux.cgroupsPath; may be NULL */
	const char *id;
	bool systemd;  /* the path is slice:prefix:name */
	bool rootless; /* lacking permission is an error only if a limit is asked for */
	const struct oci_resources *resources;
};

/* Makes none if there is neither a path nor a limit. After a failure, remove what was `made`. */
MUST_USE int cgroup_create(struct arena *a, const struct cgroup_request *request,
			   struct cgroup *cg);

MUST_USE int cgroup_set_limits(struct arena *a, const struct cgroup *cg,
			       const struct oci_resources *resources);

/* For a caller with one thread; the v1 hierarchies only. */
MUST_USE int cgroup_enter(struct arena *a, const struct cgroup *cg);

/* Once its processes have exited. A parent that others use by now stays. */
MUST_USE int cgroup_remove(const string_list *made);

bool cgroup_limits_wanted(const struct oci_resources *resources);

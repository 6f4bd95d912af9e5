/*
 * The host cgroup that holds all of a sandbox's processes, on v1, hybrid and v2 hosts.
 *
 * Moving a process from outside takes a host-wide lock and several milliseconds. So nothing is
 * moved: a child is born into the v2 hierarchy, and puts its own single thread into the v1 ones.
 */
#pragma once

#include <sys/types.h>

#include "oci/state.h"

enum cgroup_hierarchy {
	CGROUP_MEMORY,
	CGROUP_CPU,
	CGROUP_CPUACCT,
	CGROUP_PIDS,
	CGROUP_FREEZER,
	CGROUP_CPUSET,
	CGROUP_BLKIO,
	CGROUP_HUGETLB,
	CGROUP_DEVICES,
	CGROUP_SYSTEMD,
	CGROUP_UNIFIED,
	CGROUP_HIERARCHIES
};

/* All zeroes is no cgroup. */
struct cgroup {
	const char *dirs[CGROUP_HIERARCHIES]; /* NULL where it has none */
	bool v2;                              /* the controllers are in the unified hierarchy */
	string_list made;                     /* parents first */
	const char *taken;                    /* a name that it did not get, being a leftover's */
	struct oci_scope scope;
	pid_t holder; /* see cgroup_drop() */
	int journal;
};

struct cgroup_request {
	const char *path; /* linux.cgroupsPath; may be NULL */
	const char *id;
	bool systemd;  /* the path is slice:prefix:name */
	bool rootless; /* lacking permission is an error only if a limit is asked for */
	const struct oci_resources *resources;
	int journal; /* a file that names each directory before it is made; 0 for none */
};

/*
 * Makes none if there is neither a path nor a limit. After a failure, remove what was `made` and
 * stop the `scope`.
 */
MUST_USE int cgroup_create(struct arena *a, const struct cgroup_request *request,
			   struct cgroup *cg);

/* Ends the process that keeps a new scope from being empty. The cgroup stays. */
void cgroup_drop(struct cgroup *cg);

/* Also on a cgroup in use. Device rules are set at creation only. */
MUST_USE int cgroup_set_limits(struct arena *a, const struct cgroup *cg,
			       const struct oci_resources *resources);

/* For a v1 cgroup that was made without one. It is empty, and is added to what was `made`. */
MUST_USE int cgroup_make_cpuset(struct arena *a, struct cgroup *cg);

/* For a caller with one thread; the v1 hierarchies only. */
MUST_USE int cgroup_enter(struct arena *a, const struct cgroup *cg);

/* Whether that one of what was `made` is the container's own, if its `create` got that far. */
bool cgroup_made_deepest(const string_list *made, size_t index);

/* The same, and no other cgroup is in it. */
bool cgroup_made_leaf(const string_list *made, size_t index);

/* Once its processes have exited. A parent that others use by now stays. -EBUSY: so does a leaf. */
MUST_USE int cgroup_remove(const string_list *made);
void cgroup_stop_scope(struct arena *a, const struct oci_scope *scope);

bool cgroup_limits_wanted(const struct oci_resources *resources);

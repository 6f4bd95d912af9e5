/*
 * The cgroup of a container that an earlier command made: freezing it, changing its limits, and
 * reading what it uses. Failures leave a message.
 */
#pragma once

#include "runtime/cgroup/cgroup.h"

/* From the directories in a container's record. */
struct cgroup cgroup_adopt(struct arena *a, const string_list *dirs);

/* Where a controller's files are, in either version; NULL if nowhere. */
const char *cgroup_dir(const struct cgroup *cg, enum cgroup_hierarchy which);

/* A file's text; "" if it cannot be read. `dir` may be NULL. */
const char *cgroup_read(struct arena *a, const char *dir, const char *file);

/* The number on the line of `text` that starts with `key`; 0 if there is none. */
uint64_t cgroup_value_of(const char *text, const char *key);

/* The pids in one of its directories, as text. */
MUST_USE int cgroup_processes(struct arena *a, const char *dir, string_list *ret);

bool cgroup_frozen(struct arena *a, const struct cgroup *cg);

/* Also while a process is yet to freeze, or has woken to die. */
bool cgroup_told_to_freeze(struct arena *a, const struct cgroup *cg);

/* Returns once every process is frozen; after a failure none is. */
MUST_USE int cgroup_freeze(struct arena *a, const struct cgroup *cg);
MUST_USE int cgroup_thaw(struct arena *a, const struct cgroup *cg);

/* Has a process be frozen and thawed with this cgroup from now on. Nothing if it has no freezer. */
MUST_USE int cgroup_join_freezer(struct arena *a, const struct cgroup *cg, pid_t pid);

/* Moves every process into a cpuset that cgroup_make_cpuset() has made. */
MUST_USE int cgroup_fill_cpuset(struct arena *a, const struct cgroup *cg);

/* Both describe all of the limits. After a failure, the old ones hold. */
MUST_USE int cgroup_change(struct arena *a, const struct cgroup *cg,
			   const struct oci_resources *old, const struct oci_resources *wanted);

/* A JSON object, laid out as runc's `events` has it. */
const char *cgroup_statistics(struct arena *a, const struct cgroup *cg);

/* Poll `fd` for `events`, then ask cgroup_oom_happened(). `fd` is -1 without a memory cgroup. */
struct oom_watch {
	int fd;
	short events;
	const struct cgroup *cgroup;
	uint64_t seen;
};

MUST_USE int cgroup_oom_watch(struct arena *a, const struct cgroup *cg, struct oom_watch *ret);
bool cgroup_oom_happened(struct oom_watch *watch);

/*
 * Saving a container's processes, and filling a new container with them. Both yield, are not for a
 * task's own thread, and leave a message when they fail.
 */
#pragma once

#include "sentry/kernel/launch.h"
#include "sentry/snapshot/graph.h"

/* Brings each task to rest where it can be saved, until container_resume(). On an error they go on.
 */
MUST_USE int container_settle(struct container *c, int64_t deadline);

/*
 * The container has settled. `profile` is its seccomp profile, which is not saved; or NULL.
 * `name_more` names what has to be saved though no task refers to it.
 */
MUST_USE int container_save(struct saver *s, const struct seccomp *profile,
			    int (*name_more)(struct saver *s));

struct restore_terms {
	/* What its init would be launched with bounds what comes back. `load` is unused. */
	const struct launch_config *config;
	struct seccomp *profile; /* may be NULL */
	bool counts_downtime;    /* monotonic clocks move on by the time since the checkpoint */
};

/*
 * Loads the snapshot into the loader's container, which is furnished and has no process. Every task
 * is held until container_release(). Takes over the loader. Returns a reference to the init; after
 * a failure the container is empty again.
 */
MUST_USE int container_load(struct loader *l, const struct restore_terms *terms,
			    struct process **ret);

/* Lets the init run, and all that was restored with it. */
void container_release(struct container *c, struct process *init);

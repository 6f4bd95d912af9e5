/*
 * Processes that the runtime starts: a container's init, and those of `exec`. Each has no parent
 * and leads a session of its own. It is loaded when it is created, and runs once it is released.
 */
#pragma once

#include "sentry/kernel/task.h"

struct launch_config {
	/* The task takes references of its own. `fs` holds the root, the cwd and the umask. */
	const struct cred *cred;
	struct fdtable *files;
	struct fs_context *fs;
	struct abi_rlimit rlimits[RLIM_NLIMITS];
	bool no_new_privs;
	int oom_score_adj;

	/*
	 * Runs on the new task's thread while launch_create() waits. It finds the program and
	 * executes it (kernel/exec.h), and may give the task a terminal or a filter.
	 */
	int (*load)(struct task *t, void *argument);

	/*
	 * Runs once, unless launch_create() fails, on the last thread of the process; for init,
	 * after the rest of the container has gone. `status` is as wait(2) gives it. It may yield.
	 */
	void (*exited)(void *argument, int status);
	void *argument;
};

/* Linux's defaults. */
void launch_default_rlimits(struct abi_rlimit ret[RLIM_NLIMITS]);

/*
 * Yields until the program is loaded, so it is not for the event thread. Returns a reference, or
 * what `load` failed with; -EAGAIN at the pids limit, -ESRCH if the container's init has died.
 */
MUST_USE int launch_create(struct container *c, const struct launch_config *config,
			   struct process **ret);

/* For a restored init: `exited` is called as if it had been launched. */
MUST_USE int launch_adopt(struct process *p, const struct launch_config *config);

/* Lets it run. Until then only SIGKILL acts on it. */
void launch_release(struct process *p);

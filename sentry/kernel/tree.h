/*
 * A tree is a process that the runtime started, with all that descends from it. No call of the
 * guest's takes a process out of its tree. One that came from a snapshot is in none.
 */
#pragma once

#include "sentry/kernel/task.h"

struct tree {
	struct ref ref;
	bool killed;
	bool measured;
	struct usage usage; /* of the processes that have exited, if it is measured */
};

/* Makes the process the root of a new one. */
MUST_USE int tree_plant(struct process *root);

/* NULL passes through both. */
struct tree *tree_get(struct tree *tree);
void tree_put(struct tree *tree);

/* Does nothing once the root has exited by itself: what it left behind then stays. */
void tree_kill(struct process *root);

/* If the tree was killed, yields until all of it has exited. */
void tree_await(struct process *root);

/* For a process whose last task has let go of its stub. Yields if its tree is measured. */
void tree_measure(struct process *p);

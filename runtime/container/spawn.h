/*
 * The two processes of a sandbox, up to the point where their own code takes over.
 *
 * Both start at once and set themselves up side by side. Each reports a failure as a DONE message
 * on its socket. If there is a `pause` for hooks, each also reports when its namespaces are ready,
 * and the gofer then waits for START. The gofer closes its socket when it begins to serve.
 */
#pragma once

#include "runtime/container/child.h"
#include "runtime/container/plan.h"

struct spawn {
	struct arena *arena;
	const struct sandbox_request *request;
	const struct plan *plan;
	const struct cgroup *cgroup;
	int link[2];  /* between the two; the first end is the gofer's */
	int listener; /* or -1 */
	bool pause;
};

/* Each returns our end of the process's socket. */
MUST_USE int spawn_gofer(const struct spawn *s, struct child *ret);
MUST_USE int spawn_sentry(const struct spawn *s, struct child *ret);

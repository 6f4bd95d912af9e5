/* A config's hooks. Each gets the container's state on its standard input. */
#pragma once

#include "oci/state.h"
#include "runtime/container/pausing.h"

struct hook_run {
	struct oci_state state;
	/* For createContainer: the processes whose namespaces the hook runs in. */
	const struct child *sentry, *gofer;
	/* For startContainer, whose programs are the guest's. */
	struct pausable guest;
};

/* Stops at the first that fails. `field` is the list's name in the config. */
MUST_USE int hooks_run(struct arena *a, const oci_hook_list *hooks, const char *field,
		       const struct hook_run *run);

/* Runs them all, and logs those that fail. */
void hooks_notify(struct arena *a, const oci_hook_list *hooks, const char *field,
		  const struct hook_run *run);

/* The same, for one of them. */
void hooks_notify_nth(struct arena *a, const oci_hook_list *hooks, size_t n, const char *field,
		      const struct hook_run *run);

/* Another program of the host's, in the same way. Its output is quoted if it fails. */
MUST_USE int hooks_run_program(struct arena *a, const struct oci_hook *program);

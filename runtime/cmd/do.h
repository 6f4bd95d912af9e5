/* The parts of `do`: do.c describes a sandbox, and these give it limits and run it. */
#pragma once

#include "runtime/cmd/cli.h"
#include "runtime/container/report.h"
#include "runtime/container/sandbox.h"

enum {
	EXIT_OUR_FAILURE = 125
};

/* As they were typed; NULL if they were not. */
struct do_limits {
	const char *memory, *cpus, *pids;
};

struct do_life {
	const char *name, *ttl, *timeout;
	struct report *report;
	bool detach;
};

MUST_USE int do_limit(const struct do_limits *limits, struct sandbox_request *request);

/* If a failure to make the sandbox is due to its cgroup, names the flags in the message. */
int do_blame_limits(const struct do_limits *limits, int error);

/*
 * Returns the command's status, or 0 for a sandbox that goes on detached. After a failure nothing
 * is left of the sandbox but its `blame`.
 */
MUST_USE int do_run(struct sandbox *s, const struct do_life *life, struct sandbox_request *request);

/* A sandbox that has no recorder has at most one: the last try to reach the network. Or NULL. */
const struct audit_tally *do_denials(const struct sandbox *s);

/* `tally` may be NULL. `fixed` is the file of a policy that no flag adds to, or NULL. */
void do_hint_denials(struct arena *a, const struct audit_tally *tally, const char *fixed);

extern const struct command attach_command, wait_command;

/* Starting the broker of a sandbox that has a policy (gofer/egress/governor.h). */
#pragma once

#include "gofer/broker/broker.h"
#include "gofer/broker/config.h"
#include "runtime/container/spawn.h"

/* Adds the rule of an --allow. */
MUST_USE int governed_allow(struct arena *a, const char *text, struct sandbox_request *request);

/* Whether a sandbox that needs no cgroup otherwise should have one, for the second wall. */
bool governed_wants_cgroup(struct arena *a, const struct sandbox_request *request);

struct governed_start {
	struct broker_config config;
	int program;
};

MUST_USE int governed_open_program(struct arena *a);

/* For the broker's process, in its network namespace, while it has the runtime's rights. */
MUST_USE int governed_prepare(const struct spawn *s, const struct broker *basics,
			      struct governed_start *ret);

/* Returns only on failure. The program sends one DONE message on `report`. */
MUST_USE int governed_exec(struct arena *a, const struct governed_start *start, int report);

/*
 * The second wall round a governed sandbox's network: BPF programs on its cgroup, which hold the
 * broker itself to what the rules say of addresses and ports. The kernel knows no names, so a name
 * rule opens its ports at every address that is not denied.
 */
#pragma once

#include "gofer/broker/config.h"

/* On a directory of the unified hierarchy, which keeps the programs. Leaves a message. */
MUST_USE int wall_attach(struct arena *a, const char *dir, const struct broker_config *config);

/* Whether it is worth making a cgroup for the wall alone. */
bool wall_is_possible(struct arena *a);

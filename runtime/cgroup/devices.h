/*
 * linux.resources.devices: a list in version 1, a BPF program in version 2.
 *
 * The guest's devices are the Sentry's own and the gofer opens none, so this is a second wall, for
 * a gofer that is lost. As under runc, all is denied to begin with, a later rule beats an earlier
 * one, and the harmless devices are always allowed.
 */
#pragma once

#include "runtime/cgroup/cgroup.h"

MUST_USE int cgroup_restrict_devices(struct arena *a, const struct cgroup *cg,
				     const struct oci_resources *resources);

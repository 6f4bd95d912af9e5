/* Where the broker of a governed sandbox looks names up. The files are read once, at the start. */
#pragma once

#include "gofer/broker/config.h"
#include "runtime/container/plan.h"

/* Fills in `hosts`, `resolvers` and `search`. */
MUST_USE int resolver_settings(struct arena *a, const struct sandbox_request *request,
			       struct broker_config *config);

/* Makes the engine's files read-only, or a guest could choose the resolver of its next start. */
void resolver_protect_files(struct arena *a, struct oci_config *config);

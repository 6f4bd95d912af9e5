/*
 * A command that is run beside the processes of a snapshot. It takes the place of the main process:
 * it gets the streams and the signals, and the sandbox's attendant ends the sandbox after it.
 */
#pragma once

#include "runtime/container/sandbox.h"

/* sandbox_create() and sandbox_start(), for a request that may have `runs_beside` set. */
MUST_USE int beside_create(struct sandbox *s, const struct sandbox_request *request);
MUST_USE int beside_start(struct sandbox *s, const struct sandbox_request *request);

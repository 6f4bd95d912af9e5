/*
 * The broker of a sandbox that has a policy (docs/egress.md).
 *
 * It assumes that the Sentry is lost. The only host sockets that the Sentry gets are TCP sockets,
 * which it cannot connect; for all else it holds one end of a Unix socket pair, and the broker
 * relays. One broker serves one sandbox, so its state is static.
 */
#pragma once

#include "gofer/broker/broker.h"
#include "gofer/broker/config.h"

/* Starts serving in the event loop, which stops when the Sentry is gone. Leaves a message. */
MUST_USE int governor_open(struct arena *a, const struct broker_config *config);

/* As broker_confine(). */
MUST_USE int governor_confine(void);

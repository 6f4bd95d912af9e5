/* Waiting for any of several descriptors: what poll and select share. */
#pragma once

#include "sentry/abi/poll.h"
#include "sentry/vfs/fdtable.h"

/*
 * Fills in every `revents` with the bits of `events` that hold, or POLLNVAL, and returns how many
 * are not 0. Unlike poll(2), it reports POLLERR and POLLHUP only if they are asked for. Sleeps
 * until there is one, the deadline (0) or a signal (-ERESTARTNOHAND).
 */
MUST_USE int poll_descriptors(const struct fdtable *table, struct abi_pollfd *fds, size_t count,
			      int64_t deadline);

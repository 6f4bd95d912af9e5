/*
 * Waiting for a sandbox that may be paused meanwhile. A `pause` waits for no other command, or a
 * guest could put it off, and it freezes the Sentry too. So whoever needs an answer gives up.
 */
#pragma once

#include "runtime/container/record.h"
#include "sentry/control/control.h"

/* A container that can be paused, by itself or with its pod. All zeroes is none. */
struct pausable {
	const struct record_dir *dir;
	const struct oci_record *record;
	bool stays; /* the caller sits out any pause, whose time does not count */
};

/*
 * Until there is something to read. -EINPROGRESS if it is paused, and will see what was sent once
 * it is resumed; -ETIMEDOUT after the time, of which a negative one is none.
 */
MUST_USE int pausable_poll(const struct pausable *p, int socket, int milliseconds);

/* The same, and then channel_await(). */
MUST_USE int pausable_await(const struct pausable *p, int socket, enum control_blame *blame);

/* For a request that needs only the Sentry, which a member's own pause does not stop. */
MUST_USE int pausable_await_sentry(const struct pausable *p, int socket);

/*
 * A member is one container of the Sentry, with what it was built from. The first comes with the
 * Sentry and ends it. The others are a pod's: each has a gofer and a stock of stubs of its own,
 * shares those namespaces that its boot message names, and can come and go any number of times.
 *
 * Whatever belongs to one container hangs on its member or its container, and is freed with it.
 */
#pragma once

#include "sentry/control/control.h"
#include "sentry/fs/gofer/client.h"
#include "sentry/kernel/container.h"

struct member {
	LIST_ENTRY(member) link;
	bool is_pod; /* it is the first, and others may join it */
	struct gofer *gofer;
	struct stock *stock;         /* NULL for the first */
	struct container *container; /* NULL until it is built, as is the rest */
	struct seccomp *profile;     /* NULL if it has none */
	struct network *network;     /* the first's, unless it has no way out */
};

/* Takes over the reference to `gofer`. */
void member_init(struct member *m, struct gofer *gofer);
void member_drop(struct member *m);

/*
 * Makes the container, with its mounts and its network but no process, and leaves the calling
 * thread charging to it. Yields. Failures leave a message.
 */
MUST_USE int member_build(struct member *m, const struct control_boot *boot);

void member_set_limits(struct member *m, const struct control_limits *limits);

/* Kills its tasks and its spare stubs, and yields until the tasks have exited. */
void member_end(struct member *m);

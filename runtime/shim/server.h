/*
 * The ttrpc server. Each call has a thread, so calls overlap. A frame that cannot be served gets an
 * error, and its connection goes on.
 *
 * A call fails with a message and an errno, which containerd sees as one of its kinds of error:
 * ESRCH is "not found", EALREADY "already exists", EBUSY "failed precondition", EINVAL "invalid
 * argument", ENOSYS "not implemented", and any other "unknown".
 */
#pragma once

#include "runtime/shim/message.h"

struct call {
	struct arena *arena; /* lasts until the reply is sent */
	int64_t deadline;
	const bool *abandoned; /* the client has gone; notified */
	void *request;
	void *reply; /* NULL for an empty one */
	struct container *container;
	struct process *process;
	bool last; /* the shim ends after the reply */
};

/* Serves the clients of a socket. It returns, without the lock, after the `last` call. */
void server_run(int listener, const char *path);

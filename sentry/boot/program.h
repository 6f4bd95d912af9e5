/* Starting a process as runc would: its identity, descriptors, HOME, and the search for its
 * program. */
#pragma once

#include "sentry/boot/snapshot.h"
#include "sentry/fs/tty/console.h"
#include "sentry/kernel/launch.h"

struct program {
	struct container *container;
	struct seccomp *profile; /* may be NULL */
	const struct control_process *process;
	struct request *request; /* the guest's descriptors are taken from it */
	void (*exited)(void *argument, int status);
	void *argument;
	struct tty **console; /* gets a reference if the process asks for a terminal */
	const struct restore_request *restore; /* in place of the program; or NULL */
	enum control_blame blame;              /* set by a failure */
};

/* As launch_create(). Yields. Failures leave a message. */
MUST_USE int program_launch(struct program *program, struct process **ret);

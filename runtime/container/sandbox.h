/*
 * A sandbox's life on the host. Whatever sandbox_create() has made is in the structure, whether it
 * succeeds or not, and sandbox_destroy() takes all of that away.
 */
#pragma once

#include <time.h>

#include "runtime/container/auditing.h"
#include "runtime/container/console.h"
#include "runtime/container/holdup.h"
#include "runtime/container/record.h"
#include "runtime/container/watchdog.h"
#include "runtime/plan/plan.h"

struct sandbox {
	struct arena *arena;
	struct record_dir dir; /* none for a throwaway sandbox */
	struct oci_record record;
	bool recorded; /* in `dir`, where another command may have found it */
	struct child sentry, gofer, broker, recorder;
	struct auditing auditing;
	struct watchdog watchdog;
	struct control_message last_word; /* as attend_closely() gives it */
	int control;                     /* the sandbox dies if this closes before CONTROL_DETACH */
	int gofer_socket, broker_socket; /* while they are set up */
	struct console console;          /* of its init; opened by the caller of sandbox_create() */
	enum control_blame blame;        /* for a failure to create it */
	enum holdup_patience patience;   /* in stopping it */
	const struct child *occupant; /* one of the above, which is killed but keeps the cgroup */
};

#define SANDBOX_INIT(a)                                                                            \
	{                                                                                          \
		.arena = (a), .control = -1, .gofer_socket = -1, .broker_socket = -1               \
	}

/* Leaves the program loaded and waiting. */
MUST_USE int sandbox_create(struct sandbox *s, const struct sandbox_request *request);

/* Takes over a container that an earlier command made. */
MUST_USE int sandbox_adopt(struct sandbox *s, struct found *found);

/* One who `stays` goes on to read from its connection, and so sits out a pause. */
MUST_USE int sandbox_start(struct sandbox *s, bool stays);

/* Stays with it until its init exits, passing signals on (attend.h), and returns the status. */
MUST_USE int sandbox_attend(struct sandbox *s, int signals);

/*
 * Ends its processes; the second also removes its cgroup and state, and runs the last hooks. A
 * process that cannot exit is named in a warning, and its cgroup is left to a janitor.
 */
MUST_USE int sandbox_stop(struct sandbox *s);
MUST_USE int sandbox_destroy(struct sandbox *s);

/* Destroys it after a failure, whose message it keeps. Returns `result`. */
int sandbox_finish(struct sandbox *s, int result);

/* As a record has it. The texts sort as the times do. */
const char *sandbox_timestamp(struct arena *a, struct timespec when);

MUST_USE int pid_file_write(struct arena *a, const char *path, pid_t pid); /* NULL: none */

/*
 * The Sentry's end of a watchdog's socket (CONTROL_TETHER). When the other end is shut, the
 * connection's process is killed with its whole tree. Ours is closed once that process has exited
 * and, if it was killed so, the rest of the tree too.
 */
#pragma once

#include "sentry/boot/request.h"
#include "sentry/sync/events.h"

struct process;

/* All zeroes is none. */
struct tether {
	struct host_watch watch;
	struct process *process; /* borrowed; NULL until it is tied */
	bool open, cut, measured;
};

/* `process` is NULL if it is yet to be started, and must then be tied before it runs. */
MUST_USE int tether_open(struct tether *t, struct request *request, struct process *process);
void tether_tie(struct tether *t, struct process *process);
void tether_drop(struct tether *t);

/* Sees an exited process out, with or without a tether, and returns its CONTROL_EXITED. Yields. */
struct control_message tether_finish(struct tether *t, struct process *process, int wait_status);

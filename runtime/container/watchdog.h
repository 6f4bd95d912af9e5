/*
 * A time limit that holds whatever becomes of its caller or of the Sentry.
 *
 * The watchdog is a process outside the sandbox and its cgroup. When the time is up it shuts a
 * socket, on which the Sentry kills the process with its whole tree. A Sentry that does not comply
 * is killed itself, and the sandbox with it. The watchdog has a twin, and each does all that at
 * once if the other is killed. If both are, the socket closes.
 */
#pragma once

#include "runtime/container/pausing.h"

enum {
	EXIT_TIMED_OUT = 124
};

struct watchdog_request {
	uint64_t ms;      /* 0: no limit */
	const char *what; /* "ttl" or "timeout", for the audit log */
	bool whole;       /* the process is the sandbox's first, so the Sentry must go with it */
	bool measured;    /* its CONTROL_EXITED is to tell what it used */
	int control;      /* the connection that owns the process, or is about to start it */
	int audit;        /* or -1 */
	const struct child *sentry;
	const string_list *cgroups;
	struct pausable pausable; /* if a pause is to end the wait for the Sentry's consent */
};

/* All zeroes is none. */
struct watchdog {
	struct child process;
	const _Atomic bool *fired;
};

MUST_USE int watchdog_start(struct arena *a, const struct watchdog_request *request,
			    struct watchdog *ret);

/* Whether the process, which ended with that status, was ended for its time. */
bool watchdog_fired(const struct watchdog *w, int status);

/* The lower of two limits, of which 0 is none. */
uint64_t time_limit_min(uint64_t a, uint64_t b);

/* A flag's limit, if `text` is not NULL, held to the policy's. */
MUST_USE int time_limit_of(const char *flag, const char *text, uint64_t policy_ms, uint64_t *ret);

/* These are the keeper's too. The time for which the host is suspended counts. */
MUST_USE int deadline_open(uint64_t ms);
MUST_USE int deadline_set(int timer, uint64_t ms);

/* A process that version 1 of cgroups has frozen does not die until it is thawed. May be -1. */
int freezer_open(struct arena *a, const string_list *cgroups);
void sentry_kill(const struct child *sentry, int freezer);

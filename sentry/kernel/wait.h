/* Waiting for a child to exit, stop or continue. */
#pragma once

#include "sentry/kernel/task.h"

enum {
	WAIT_STATUS_CONTINUED = 0xffff
};

enum wait_target {
	WAIT_FOR_ANY,
	WAIT_FOR_PID,
	WAIT_FOR_GROUP
};

struct wait_request {
	enum wait_target target;
	struct pid *pid;  /* the caller's reference; NULL matches nothing */
	unsigned options; /* as waitid(2) has them */
	bool wants_usage;
	pid_t nr; /* what `pid` was found by: a tracee's last report outlives its pid */
};

struct wait_report {
	struct abi_siginfo info; /* as the waiter sees the child */
	int status;
	struct usage usage;
};

/* 1 with a report; 0 with none, under WNOHANG. Yields. */
MUST_USE int wait_for_child(struct task *t, const struct wait_request *request,
			    struct wait_report *ret);

/* The SIGCHLD that tells `viewer` of a status as wait(2) gives it. */
struct abi_siginfo child_siginfo(const struct task *child, const struct task *viewer, int status);

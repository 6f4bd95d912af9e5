/*
 * Process ids. A `struct pid` is one identity with a number in its own pid namespace and in each
 * above it. It may name a task, a process group and a session at once, and its numbers are free for
 * reuse when it names none. Hold one to remember a process or a group without keeping it alive or
 * mistaking a later one for it. Nothing here yields.
 */
#pragma once

#include "sentry/kernel/namespace.h"
#include "sentry/sync/wait.h"

enum {
	PID_MAX = 4194304,
	PID_NS_MAX_LEVEL = 32
};

struct pid_number {
	RB_ENTRY(pid_number) link;
	struct pid_ns *ns;
	pid_t nr;
};

struct pid_ns {
	struct namespace ns;
	struct pid_ns *parent;
	unsigned level; /* 0 for a container's own */
	RB_HEAD(pid_numbers, pid_number) numbers;
	pid_t last;
	struct process *init; /* NULL before the first process and after it has been reaped */
	bool closed;          /* init has died, so nothing new may start */
};

struct pid {
	struct ref ref;
	uint64_t serial;   /* never reused */
	struct task *task; /* NULL once reaped */
	struct pgroup *group;
	struct session *session;
	struct waitq exited; /* woken when the task exits, and when it is reaped */
	int exit_status;     /* once reaped */
	unsigned level;
	struct pid_number numbers[]; /* outermost first */
};

struct pid *pid_get(struct pid *pid); /* NULL passes through both */
void pid_put(struct pid *pid);
DEFINE_DROP(pid, pid_put)

/* The number that `ns` knows it by: 0 if it cannot be seen from there, or if `pid` is NULL. */
pid_t pid_nr(const struct pid *pid, const struct pid_ns *ns);

/* Borrowed, or NULL. pid_next() gives the one with the least number that is at least `nr`. */
struct pid *pid_find(struct pid_ns *ns, pid_t nr);
struct pid *pid_next(struct pid_ns *ns, pid_t nr);

static inline struct pid_ns *pid_ns_of(const struct pid *pid)
{
	return pid->numbers[pid->level].ns;
}

/* `wanted`, if not NULL, holds `count` numbers to take, innermost first. */
MUST_USE int pid_create(struct pid_ns *ns, const pid_t *wanted, size_t count, struct pid **ret);

/*
 * For a snapshot: a pid that names nothing, with these numbers, outermost first. pid_enter() takes
 * them, or gives -EEXIST; the pid must then name something.
 */
MUST_USE int pid_recreate(struct pid_ns *ns, const pid_t *numbers, uint64_t serial,
			  struct pid **ret);
MUST_USE int pid_enter(struct pid *pid);

/* Call it after clearing `task`, `group` or `session`. Drops the reference that that held. */
void pid_detach(struct pid *pid);

/* `parent` may be NULL. -ENOSPC if it would be nested too deep. */
MUST_USE int pid_ns_create(struct pid_ns *parent, struct user_ns *owner, struct pid_ns **ret);
struct pid_ns *pid_ns_get(struct pid_ns *ns);
void pid_ns_put(struct pid_ns *ns);
DEFINE_DROP(pid_ns, pid_ns_put)

/* Whether `inner` is `outer` or is nested in it. */
bool pid_ns_contains(const struct pid_ns *outer, const struct pid_ns *inner);

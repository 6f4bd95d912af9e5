/*
 * Process groups, sessions and controlling terminals. A group lasts while it has a process, and a
 * session while it has a group: to remember either, hold its pid. Nothing here yields.
 */
#pragma once

#include "sentry/kernel/pid.h"

struct session {
	struct pid *pid;
	unsigned group_count;
	struct controlling_terminal *terminal;
	struct pid *hung_up_foreground; /* is told of the hang-up when the leader exits */
};

struct pgroup {
	struct pid *pid;
	struct session *session;
	LIST_HEAD(, process) members; /* by `in_group` */
};

/* Embedded in a terminal. While it has a session, that session holds the terminal through `ops`. */
struct controlling_terminal {
	const struct controlling_terminal_ops *ops;
	dev_t device;
	struct session *session;
	struct pid
		*foreground; /* a reference; the group is `foreground->group`, which may be NULL */
};

struct controlling_terminal_ops {
	void (*get)(struct controlling_terminal *terminal);
	void (*put)(struct controlling_terminal *terminal);
};

/* Each counts as a group does. */
struct session *session_get(struct session *session);
void session_put(struct session *session);

/* Borrowed, or NULL. */
struct controlling_terminal *process_terminal(const struct process *p);

/* `leader` leads a session with no terminal. Takes the terminal from any session that has it. */
void terminal_acquire(struct controlling_terminal *terminal, struct process *leader);

/* TIOCNOTTY. If `p` leads the session, the foreground gets SIGHUP and the whole session loses it.
 */
void terminal_renounce(struct process *p);

/* The line has dropped: the leader gets SIGHUP and SIGCONT, and the session loses the terminal. */
void terminal_disconnect(struct controlling_terminal *terminal);

void terminal_set_foreground(struct controlling_terminal *terminal, struct pgroup *group);

bool process_leads_session(const struct process *p);

/* Whether no member has a parent in another group of the same session. */
bool pgroup_orphaned(const struct pgroup *group);

/* Whether this parent keeps the member's group from being orphaned. `parent` may be NULL. */
bool pgroup_tied_by(const struct process *member, const struct process *parent);

/* After such a tie was cut: nobody could continue a stopped member, so all get SIGHUP and SIGCONT.
 */
void pgroup_hang_up_if_orphaned(struct pgroup *group);

/* setsid(2), and the move of setpgid(2): to `group`, or if NULL to one named after `p`. */
MUST_USE int session_create(struct process *p);
MUST_USE int pgroup_join(struct process *p, struct pgroup *group);

/* For the life cycle: a process starts in a group, hangs up when it exits, and leaves when reaped.
 */
void pgroup_enter(struct process *p, struct pgroup *group);
void session_leader_exit(struct process *p);
void pgroup_leave(struct process *p);

/* clone(2) and unshare(2): making tasks, and choosing what they share. */
#pragma once

#include <linux/sched.h>

#include "sentry/kernel/task.h"

#define CLONE_NEW_ANY                                                                              \
	(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWNET | \
	 CLONE_NEWCGROUP | CLONE_NEWTIME)

struct clone_request {
	uint64_t flags;
	int exit_signal;
	gptr pidfd, parent_tid, child_tid;
	uint64_t stack, tls; /* a stack of 0 is the parent's */
	pid_t wanted_pids[PID_NS_MAX_LEVEL];
	size_t wanted_pid_count;
};

/* Returns the child's number. After CLONE_VFORK it is the run loop that waits. Yields. */
MUST_USE int task_clone(struct task *t, const struct clone_request *request);

MUST_USE int task_unshare(struct task *t, uint64_t flags);

/* The CLONE_NEW flag of a kind of namespace. */
uint64_t ns_kind_flag(enum ns_kind kind);

/* What clone and unshare may replace. Each member is a reference, or NULL. */
struct belongings {
	const struct cred *cred;
	struct fs_context *fs;
	struct fdtable *files;
	struct ns_set *ns;
};

/* The task's own, but for copies in place of CLONE_FS and CLONE_FILES, and new namespaces. */
MUST_USE int belongings_derive(struct task *t, uint64_t unshared, struct belongings *b);

/* Exchanges them with the task's. */
void belongings_swap(struct belongings *b, struct task *t);
void belongings_drop(struct belongings *b);

/*
 * A container: the tasks that share a set of limits, and the namespaces that they start in.
 *
 * Boot makes one with container_create(), charges the heap to it while it builds the mounts, gives
 * it namespaces with container_furnish(), and starts processes with launch_create(). The first of
 * them is its init.
 *
 * The last reference takes its namespaces away. The structure stays for as long as anything is
 * charged to it, as each of its tasks and processes is, so those need no reference.
 */
#pragma once

#include <limits.h>

#include "lib/budget.h"
#include "sentry/kernel/pid.h"
#include "sentry/platform/platform.h"
#include "sentry/vfs/user.h"

struct gofer;
struct mm;

/* What the guest is told and held to. 0 is no limit. */
struct container_limits {
	uint64_t pids;
	uint64_t memory, swap;          /* bytes */
	uint64_t cpu_quota, cpu_period; /* microseconds */
};

struct container_config {
	const char *id; /* may be NULL */
	struct container_limits limits;
	long (*dispatch)(struct task *t, const struct sys_args *args);
	uint32_t shortcuts_denied;          /* SHORTCUT_ bits, for a tracing dispatch say */
	bool init_unprotected;              /* signals act on its init as on any other process */
	struct stock *stock;                /* as context_spawn() takes it */
	struct namespace *shared[NS_KINDS]; /* another container's; NULL for one of its own */
};

struct container {
	struct ref ref;
	LIST_ENTRY(container) link;
	char id[NAME_MAX + 1]; /* the engine's */
	bool closed;           /* no task may start in it */
	struct stock *stock;
	struct namespace *shared[NS_KINDS]; /* until it is furnished */

	struct container_limits limits;
	long (*dispatch)(struct task *t, const struct sys_args *args);
	uint32_t shortcuts_denied;
	bool init_unprotected;
	unsigned cpu_count;        /* the guest's processors, numbered from 0 */
	uint64_t memory_size;      /* the limit, or else the host's memory */
	struct budget heap;        /* what its tasks make the Sentry allocate */
	struct budget descriptors; /* the host's, if it is a pod's member */
	struct gofer *payer; /* if it is one: its gofer, borrowed for as long as it has tasks */
	struct ns_set *ns;
	struct user_ns *user_ns;
	struct pid_ns *pid_ns;
	struct file_policy *file_policy;   /* a reference, or NULL */
	struct denied_calls *denied_calls; /* a heap block, or NULL */
	struct system_state *system_state; /* made on first use */

	TAILQ_HEAD(container_tasks, task) tasks; /* by `in_container`; zombies too */
	size_t task_count;
	uint64_t forks;           /* tasks ever made */
	struct users users;       /* its own, so that no member of a pod uses up another's limits */
	struct usage ended_usage; /* of the processes that have been reaped */

	struct waitq signalled; /* POLLIN for every signal, since anyone may read a signalfd */

	unsigned rest_requests;
	struct waitq rest_changed;
	struct hold {
		uint64_t period, left; /* calls; see hold.h */
		long (*dispatch)(struct task *t, const struct sys_args *args);
	} hold;
	uint64_t generation; /* how many restores lie behind it */
};

MUST_USE int container_create(const struct container_config *config, struct container **ret);
struct container *container_get(struct container *c);
void container_put(struct container *c);

/* Kills every task, and yields until each has exited. Not for a task's own thread. */
void container_close(struct container *c);

/*
 * The tasks of every container, for what acts on a pid namespace, which several may share. NULL
 * starts and ends the list.
 */
struct task *sandbox_next_task(const struct task *t);
#define FOR_EACH_SANDBOX_TASK(t) for (struct task *t = NULL; (t = sandbox_next_task(t));)

/* Takes references of its own. A name may be NULL; -EINVAL if one is too long. */
MUST_USE int container_furnish(struct container *c, struct user_ns *user_ns,
			       struct mount_ns *mounts, const char *hostname,
			       const char *domainname);

void container_set_limits(struct container *c, const struct container_limits *limits);

/* Sends a signal to every process, as from outside. */
void container_signal_all(struct container *c, int signal);

/* From the request until container_resume(), tasks come to rest. Neither yields. */
void container_request_rest(struct container *c);
void container_resume(struct container *c);

/*
 * Yields until every task is parked between two instructions or before a system call, with its
 * progress in `task->restart`; or -ETIMEDOUT, if a stub does not obey. A tracee in a ptrace stop
 * counts as parked, though it may be inside a call. Not for a task's own thread.
 */
MUST_USE int container_await_rest(struct container *c, int64_t deadline);

/*
 * Yields until each task that is running guest code has left it; only those of one address space,
 * unless `mm` is NULL. -EINTR if the caller is killed.
 */
MUST_USE int container_barrier(struct container *c, const struct mm *mm);

/* A number that only this object has, and whose order says nothing of the Sentry's addresses. */
uint64_t object_rank(const void *object);

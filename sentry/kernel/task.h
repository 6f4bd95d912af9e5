/*
 * Tasks and processes. A task is a guest thread, served by one Sentry thread; a process is a group
 * of them, and runs in one stub.
 *
 * A reference keeps the structure, not the task: once a task has exited, `context`, `mm`, `files`,
 * `fs` and `ns` are NULL, while `process`, `pid` and `cred` stay valid. Only the task's own thread
 * changes those members, so it may borrow them across a yield; anyone else takes a reference. A
 * leader that exits stays as a zombie until its process is reaped.
 *
 * Members that other modules own are NULL until that module sets them. The life cycle calls:
 *   fork   mm_clone; fdtable_ and fs_context_ get or copy; seccomp_get; sem_undo_share
 *   exec   futex_release_task; timers_exec
 *   exit   futex_release_task (robust list, clear_child_tid); sem_undo_exit; timers_exit; each put
 */
#pragma once

#include "sentry/abi/process.h"
#include "sentry/kernel/container.h"
#include "sentry/kernel/futex.h"
#include "sentry/kernel/session.h"
#include "sentry/kernel/signal.h"
#include "sentry/sync/events.h"

struct cred;

/*
 * What an interrupted call must remember. If the call ends with -ERESTARTSYS or its kin and no
 * handler runs, it is dispatched again with this intact; otherwise this is cleared. If a handler
 * does run and `done` is not 0, `done` becomes the call's result.
 */
struct restart {
	bool has_deadline;
	int64_t deadline;
	uint64_t done;
};

enum task_state {
	TASK_ALIVE,
	TASK_EXITING,
	TASK_ZOMBIE,
	TASK_REAPED
};

struct task_sched {
	int policy, priority, nice, io_priority;
	bool reset_on_fork;
	uint64_t timer_slack, default_timer_slack; /* nanoseconds */
	uint64_t excluded_cpus;                    /* by sched_setaffinity(), among the first 64 */
};

struct task {
	struct ref ref;
	struct container *container;
	struct process *process;
	struct pid *pid;
	TAILQ_ENTRY(task) in_container, in_process;
	enum task_state state;
	char comm[TASK_COMM_SIZE];
	int64_t start_time; /* on clock_monotonic() */

	struct context *context;
	struct mm *mm;
	struct fdtable *files;
	struct fs_context *fs;
	const struct cred *cred; /* changed by task_set_cred() */
	struct ns_set *ns;
	struct seccomp *seccomp;
	struct ptrace *ptrace;
	struct sem_undo_list *sem_undo;
	struct task_futex futex;
	bool no_new_privs;
	bool over_user_limit; /* it took a user id that had more tasks than RLIMIT_NPROC */
	bool cloning;         /* its unborn child counts for that limit */
	bool was_undumpable;  /* counts while it has no `mm` */
	uint32_t personality;
	uint16_t mempolicy;
	struct task_sched sched;
	struct restart restart;

	/* The run loop's. */
	struct sleeper *sleeper;  /* NULL unless its thread runs */
	struct thread_page *page; /* NULL with no context */
	struct sys_args call;     /* being served */
	bool in_guest, barrier_awaited;
	bool call_interrupted; /* `call` is yet to be restarted, or to fail with EINTR */
	bool attention;        /* something must be seen to before the guest runs on */
	bool regs_replaced;    /* by the call, which therefore has no result */
	bool killed;           /* it exits as soon as it is back in the run loop */
	bool held;             /* until launch_release() */
	bool stopped, resting;
	bool call_was_nap;    /* the interrupted call is a wait that the stub must take up again */
	bool restarting;      /* it was restored in a call, and may not be waiting in it yet */
	bool makes_way;       /* it was restored, and lets those that were waiting wait again */
	bool excused;         /* from coming to rest */
	uint8_t *fpu_at_rest; /* a heap block while it is `resting`, if that could be had */
	int64_t cpu_time_at_rest;
	struct dormant *dormant; /* while it is being restored */
	uint32_t shortcuts_denied;
	int exit_status;
	gptr set_child_tid;
	struct task *vfork_parent, *vfork_child; /* tied until the child executes or exits */
	int64_t past_cpu_time;                   /* of earlier programs */

	/* Signals. */
	struct sigqueue signals;
	uint64_t resting_mask; /* the mask while there is no page */
	uint64_t saved_mask;   /* to return to, if `restore_mask` */
	uint64_t awaited;      /* by sigtimedwait() */
	uint64_t broadcasts;   /* sent to its whole group since it began to fork */
	bool restore_mask;
	struct abi_stack altstack;
	struct fault last_fault;
	int parent_death_signal;
};

struct process {
	struct ref ref;
	struct container *container;
	struct pid *pid;
	struct task *leader;      /* NULL once reaped */
	TAILQ_HEAD(, task) tasks; /* by `in_process`; a zombie leader too */
	unsigned live_count;      /* tasks that are not yet zombies */
	struct stub *stub;        /* a reference; NULL before the first program and once reaped */
	struct waiter stub_watch;
	struct timer restraint;   /* when to look whether the stub must be suspended, or resumed */
	struct process *parent;   /* NULL for one that the runtime started, and once reaped */
	struct task *parent_task; /* the thread of `parent` that it belongs to */
	TAILQ_HEAD(, process) children;
	TAILQ_ENTRY(process) sibling;
	LIST_HEAD(, ptrace) tracees;
	struct pgroup *group; /* NULL once reaped */
	LIST_ENTRY(process) in_group;
	bool has_terminal; /* its session's, if that has one */
	bool unkillable;   /* an init: it gets only the signals that it handles */
	bool has_executed, had_threads, is_subreaper, thp_disabled;
	uint64_t executions; /* only ever compared, so a snapshot does without it */
	int oom_score_adj, oom_score_adj_min;
	uint32_t membarriers; /* the commands that it has registered for */
	struct abi_rlimit rlimits[RLIM_NLIMITS];
	struct process_timers *timers;

	struct sighand *sighand;
	struct sigqueue signals;

	/* Job control, exit and wait. */
	struct waitq
		changed; /* a child or a tracee has something to report, or a thread has gone */
	int stop_signal; /* not 0 while the process is stopping or stopped */
	bool stop_complete, stop_unreported, continue_unreported;
	bool sigstop_sent;      /* since the last SIGCONT */
	struct task *executing; /* is killing the others, to execute a program */
	bool exiting, zombie;
	bool exit_withheld; /* from the parent, until a tracer has waited for it */
	int exit_status;    /* as wait(2) gives it */
	int exit_signal;
	struct usage past_usage, children_usage;
	struct {
		uint64_t calls, bytes;
	} reads, writes;        /* for /proc/PID/io */
	struct stub *unsettled; /* of the child last reaped; the host may have more to report */
	struct usage unsettled_usage; /* what `children_usage` has of it */
	struct launch *launch;
	struct tree *tree; /* a reference, or NULL */
};

/* The task that the calling thread serves, or NULL. */
struct task *task_current(void);

struct task *task_get(struct task *t);
void task_put(struct task *t);
DEFINE_DROP(task, task_put)

struct process *process_get(struct process *p);
void process_put(struct process *p);
DEFINE_DROP(process, process_put)

static inline struct pid_ns *task_pid_ns(const struct task *t)
{
	return pid_ns_of(t->pid);
}

/* The number that `viewer` knows a pid by, or 0. */
static inline pid_t task_sees(const struct task *viewer, const struct pid *pid)
{
	return pid_nr(pid, task_pid_ns(viewer));
}

/* Each returns a reference or NULL, and finds zombies too. _next: the least number from `nr` on. */
MUST_USE struct task *task_find(struct pid_ns *ns, pid_t nr);
MUST_USE struct process *process_next(struct pid_ns *ns, pid_t nr);

/* The same as `t` sees it, with 0 for `t` itself. */
MUST_USE struct task *task_find_or_self(struct task *t, pid_t nr);

/* Borrowed: the leader, or if that has exited a task that has not; NULL if there is none. */
struct task *process_live_task(const struct process *p);

static inline uint64_t task_rlimit(const struct task *t, int resource)
{
	return t->process->rlimits[resource].soft;
}

/* The deadline of a call that waits for `duration`: the same one again when it is restarted. */
int64_t task_deadline(struct task *t, int64_t duration);

/* R, S, T, t or Z, as in /proc. */
char task_state_letter(const struct task *t);

void task_set_comm(struct task *t, const char *name);

/* The calling task's. Takes over the caller's reference. */
void task_set_cred(struct task *t, const struct cred *cred);

/* Whether the user, unless it is root, has more tasks than the RLIMIT_NPROC of `t`. */
bool task_user_over_limit(const struct task *t, uid_t uid);

/* Whether its real, effective and saved ids are all these. */
bool task_has_only_ids(const struct task *t, uid_t uid, gid_t gid);

/*
 * The user namespace that rules over the task's memory, which it must have: where execve ran. A
 * task only ever moves down from there, so the level says which one it is.
 */
const struct user_ns *task_memory_user_ns(const struct task *t);

/* ptrace_may_access(): by the real ids, or with `fs_ids` by those that files are opened with. */
bool task_may_inspect(const struct task *t, const struct task *target, bool fs_ids);

/* Makes the task leave the guest, or an interruptible sleep, and look at what is pending. */
void task_interrupt(struct task *t);

/* No guest code of the process should run for now: a stub that runs some will be suspended. */
void process_restrain(struct process *p);

/* Makes these calls come to the Sentry, for this task and all that it forks or executes. */
void task_deny_shortcuts(struct task *t, uint32_t shortcuts);

/* Rewrites the thread page's ids and shortcuts, after mm_futex_shortcut() has changed say. */
void task_update_shortcuts(struct task *t);

/* What is known without asking the gofer. */
void process_usage(struct process *p, struct usage *ret);

/* These yield. Nanoseconds; a process's includes the programs that it has executed before. */
int64_t task_cpu_time(struct task *t);
int64_t process_cpu_time(struct process *p);
void task_usage(struct task *t, struct usage *ret);
void process_own_usage(struct process *p, struct usage *ret);
void process_children_usage(struct process *p, struct usage *ret);

/*
 * execve(), once the new program is loaded in a context of its own. task_exec_begin() kills the
 * other threads, takes over the leader's pid and releases futexes; it yields, and fails only if the
 * caller is killed or memory is short.
 *
 * task_exec_commit() does not yield, so no tracer can come between it and the last check. It takes
 * over the references to `context`, `mm` and `cred`. It calls the exec hooks, releases a vfork
 * parent, ends the old context, resets handlers and the alternate stack, and sets the name. Closing
 * descriptors is left to the caller: task_exec_begin() has unshared the table. The first program
 * has no old context.
 */
MUST_USE int task_exec_begin(struct task *t);
void task_exec_commit(struct task *t, struct context *context, struct mm *mm,
		      const struct cred *cred, const char *name);

/* Each takes effect when the caller is back in its run loop. `status` is as wait(2) gives it. */
void task_exit(struct task *t, int status);
void process_exit(struct process *p, int status);

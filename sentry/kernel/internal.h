/* What the files of the life cycle and of signals share with each other, and with nobody else. */
#pragma once

#include "sentry/kernel/task.h"

DEFINE_DROP(stub, stub_put)

#define SIGNALS_STOP                                                                               \
	(SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))
#define SIGNALS_HARMLESS                                                                           \
	(SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))
#define SIGNALS_SYNCHRONOUS                                                                        \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) |     \
	 SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSYS))

/* task.c. A new task counts against the pids limit, and is seen by nobody until it is published. */
MUST_USE int task_create(struct container *c, struct task **ret);
MUST_USE int process_create(struct task *leader);
void task_publish(struct task *t);
void task_attach_context(struct task *t, struct context *context, struct mm *mm);
void task_detach_context(struct task *t);
void process_detach_stub(struct process *p);
void task_release_resources(struct task *t);
void task_discard(struct task *t); /* one that was never published */

/* For SCOPED(unborn). */
static inline void unborn_drop(struct task **t)
{
	if (*t)
		task_discard(*t);
}

/* user_limit.c. -EAGAIN if RLIMIT_NPROC leaves no room for a child. May yield. */
MUST_USE int task_check_user_limit(const struct task *t);

/* run.c. The body of a task's thread is task_enter(), task_run(), then task_finish(). */
void task_enter(struct task *t);
void task_run(struct task *t);

/* For a task from a snapshot, before task_run(): the rest of what it was doing. `tie` may be NULL.
 */
void task_carry_on(struct task *t, struct ptrace *tie);

/* One turn of a wait during which the task counts as at rest; and the end of that wait. Yields. */
void task_wait_parked(struct task *t);
void task_unpark(struct task *t);

/* Serves `t->call`, if the task's filters let it. */
long task_dispatch(struct task *t);

/* Whether a result is -ERESTARTSYS or its kin; and setting the guest back to make the call again.
 */
bool call_wants_restart(long result);
void call_rewind(struct regs *regs);

/* A handler is about to run: settles the result of the call that it interrupts. */
void task_end_interrupted_call(struct task *t, struct regs *regs, bool restartable);

/* exit.c */
void task_finish(struct task *t); /* drops the thread's reference */
void task_reap(struct task *t);
void process_reap(struct process *p);
void process_mark_exiting(struct process *p, int status);              /* the first status stands */
void process_kill_tasks(struct process *p, const struct task *spared); /* once the stub is still */

/* core.c. The dump yields, and ends the process. */
bool signal_dumps_core(const struct task *t, int signal);
void process_dump_core(struct task *t, const struct abi_siginfo *info);

/* launch.c */
void launch_report_exit(struct process *p);

/* family.c */
void process_set_parent(struct process *p, struct process *parent, struct task *parent_task);
void task_pass_on_children(struct task *t);
void process_orphan_children(struct process *p);
void process_end_namespace(struct process *init); /* yields */
void process_report_exit(struct process *p);      /* may reap it */
void process_release_exit(struct process *p);     /* ends `exit_withheld`; may reap it */
void process_report_job_change(struct process *p, int status);

/* stop.c */
void process_expect_stop(struct process *p); /* SIGSTOP is being sent */
void process_begin_stop(struct process *p, int signal);
void process_check_stopped(struct process *p);
void process_continue(struct process *p);

/* restraint.c. Gives the tasks the whole time to stop by themselves. */
void process_renew_patience(struct process *p);

/* sigqueue.c */
void sigqueue_init(struct sigqueue *q);
MUST_USE int sigqueue_add(struct sigqueue *q, const struct task *receiver,
			  const struct abi_siginfo *info);
MUST_USE int sigqueue_append(struct sigqueue *q, const struct task *receiver,
			     const struct abi_siginfo *info); /* whatever the limit */
void sigqueue_add_entry(struct sigqueue *q, struct sigentry *e);
int sigqueue_take(struct sigqueue *q, uint64_t wanted, struct abi_siginfo *ret);
void sigqueue_discard(struct sigqueue *q, uint64_t signals);
void process_discard_signals(struct process *p, uint64_t signals);

/* sigaction.c */
MUST_USE struct sighand *sighand_copy(const struct sighand *from); /* NULL gives the defaults */
struct sighand *sighand_get(struct sighand *sighand);
void sighand_put(struct sighand *sighand);
void sighand_reset_handlers(struct sighand *sighand);
bool signal_action_ignores(const struct process *p, int signal);

static inline struct abi_sigaction *signal_action(const struct process *p, int signal)
{
	return &p->sighand->actions[signal - 1];
}

/* signal.c */
void signal_publish(struct task *t);
uint64_t signals_deliverable(const struct task *t);
void signal_retarget(struct process *p, uint64_t signals);

/* deliver.c. Takes one signal and acts on it; false if there was none. Yields. */
bool signal_deliver_next(struct task *t);
void signal_act(struct task *t, const struct abi_siginfo *info);
void signal_restore_mask(struct task *t);

/* usage.c */
void usage_add(struct usage *sum, const struct usage *more);
void process_settle_usage(struct process *p); /* of its children, as far as the host has told */
void process_account_child(struct process *parent, struct process *child);

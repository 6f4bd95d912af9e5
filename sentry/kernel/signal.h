/*
 * Signals: sending, queueing and taking them. Only the functions that say so yield.
 *
 * A task's mask lives in its thread page, where the stub changes it without telling us. Delivery
 * is the run loop's business: a call that is interrupted just returns -ERESTARTSYS or its kin.
 */
#pragma once

#include "lib/ref.h"
#include "sentry/abi/address.h"
#include "sentry/abi/signal.h"
#include "sentry/sync/wait.h"
#include "sentry/vfs/user.h"

struct pgroup;
struct process;
struct task;

/* One queued signal. */
struct sigentry {
	TAILQ_ENTRY(sigentry) link;
	struct sigqueue *queue; /* NULL while it is not queued */
	struct abi_siginfo info;
	struct charge charge;
	/*
	 * Set in an entry that is embedded in its owner, a timer say. Called when the entry has
	 * left its queue: with the copy that is delivered, which it may amend, or with NULL if the
	 * signal was discarded. It must not yield or send a signal.
	 */
	void (*taken)(struct sigentry *entry, struct abi_siginfo *info);
};

struct sigqueue {
	uint64_t pending;
	TAILQ_HEAD(, sigentry) entries;
};

/* Shared by a process's threads, and under CLONE_SIGHAND by several processes. */
struct sighand {
	struct ref ref;
	struct abi_sigaction actions[SIGNAL_MAX]; /* signal n is at n - 1 */
};

/*
 * With a `sender`, its pid and uid as the receiver knows them are filled in, and the caller has
 * checked signal_permitted(). With none, `info` is delivered as it is. -EAGAIN: a real-time signal
 * could not be queued. Sending to what has exited succeeds and does nothing.
 */
int signal_task(struct task *target, const struct abi_siginfo *info, struct task *sender);
int signal_process(struct process *target, const struct abi_siginfo *info, struct task *sender);

/* sigqueue(3): the sender wrote `info` itself. For `thread`, or if that is NULL for the process. */
int signal_queue(struct process *p, struct task *thread, const struct abi_siginfo *info,
		 struct task *sender);

/* To each member that `sender` may signal: 0 if there was one, else the last error. */
int signal_group(struct pgroup *target, const struct abi_siginfo *info, struct task *sender);

/* kill(-1): to every process that the sender can see, but its own and init. */
int signal_everyone(const struct abi_siginfo *info, struct task *sender);

/* The kernel's own signals (SI_KERNEL): alarms, hang-ups, a terminal's keys. */
void signal_process_kernel(struct process *target, int signal);
void signal_group_kernel(struct pgroup *target, int signal);

/* From the runtime: as kill(2) from an outer pid namespace, so SIGKILL and SIGSTOP reach init. */
void signal_from_outside(struct process *target, int signal);

/* SIGPIPE and SIGXFSZ: as if the task had sent it to itself. */
void signal_self(struct task *t, int signal);

/* A fault of the calling task's. If the signal is blocked or ignored, its default action is taken.
 */
void signal_force(struct task *t, const struct abi_siginfo *info);

/* Ends the process by this signal, whatever its handlers. Yields. The caller returns to its run
 * loop. */
void signal_force_fatal(struct task *t, int signal);

/* 0 or -EPERM, by the rules of kill(2). */
MUST_USE int signal_permitted(struct task *sender, struct task *target, int signal);

enum signal_outcome {
	SIGNAL_QUEUED,
	SIGNAL_ALREADY_QUEUED,
	SIGNAL_DROPPED, /* it is ignored, or the target has exited */
};

/* Queues the caller's own entry, for `thread` or, if that is NULL, for the whole process. */
enum signal_outcome signal_send_entry(struct process *p, struct task *thread, struct sigentry *e);

/* RLIMIT_SIGPENDING, for the receiver's real user. The second checks no limit. */
bool signal_has_room(const struct task *receiver);
MUST_USE int signal_charge(struct sigentry *e, const struct task *receiver);

/* Takes it off its queue, if it is on one, without calling `taken`. */
void signal_cancel_entry(struct sigentry *e);

uint64_t signal_mask(const struct task *t);
void signal_set_mask(struct task *t, uint64_t mask); /* the calling task's */

/* Whether the task blocks the signal or has set it to SIG_IGN: a terminal's test for SIGTTOU. */
bool signal_blocked_or_ignored(const struct task *t, int signal);

/*
 * For ppoll() and its kin: installs the guest's mask, unless `mask` is null, until the call ends.
 * The run loop restores the old one: after delivery if the call was interrupted, else before.
 * Yields.
 */
MUST_USE int signal_mask_for_call(struct task *t, gptr mask, uint64_t size);

/* Everything that is queued for the task or its process, blocked or not. */
uint64_t signal_pending(const struct task *t);

/* Takes the first pending signal in `wanted`. Returns its number, or 0. */
int signal_dequeue(struct task *t, uint64_t wanted, struct abi_siginfo *ret);

/* The signals whose action is SIG_IGN, and those with a handler. */
uint64_t signals_ignored(const struct process *p);
uint64_t signals_caught(const struct process *p);

/* sigaction(2), for a valid signal that can be caught. */
void signal_set_action(struct process *p, int signal, const struct abi_sigaction *action);

/* Installs `mask` until the call ends, as signal_mask_for_call() does. */
void signal_replace_mask(struct task *t, uint64_t mask);

/* sigtimedwait(2): the signal's number, -EAGAIN at the deadline, or a restart. Yields. */
MUST_USE int signal_await(struct task *t, uint64_t wanted, int64_t deadline,
			  struct abi_siginfo *ret);

/* sigaltstack(2) and rt_sigreturn(2), for the calling task. The last yields. */
struct abi_stack signal_altstack(struct task *t);
MUST_USE int signal_set_altstack(struct task *t, const struct abi_stack *stack);
long signal_return(struct task *t);

/*
 * The run loop: run the guest, serve what it asks for, and see to whatever came up meanwhile.
 *
 * An interrupted call that no handler cuts short is dispatched again from here, without a visit to
 * the guest, so nothing can come between the call and the progress that it kept.
 */
#include "sentry/kernel/internal.h"

#include "sentry/fs/hostio.h"
#include "sentry/host/fd.h"
#include "sentry/kernel/memory.h"
#include "sentry/kernel/ptrace.h"
#include "sentry/kernel/run.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/kernel/timers.h"
#include "sentry/mm/mm.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"

#define RESTART_PATIENCE NS_PER_SEC
#define NAP_PATIENCE (20 * NS_PER_MS)
#define RESTART_POLL (50 * NS_PER_US)

enum {
	FUTEX_TIMEOUT_ARG = 3
};

static _Thread_local struct task *current;

struct task *task_current(void)
{
	return current;
}

void task_enter(struct task *t)
{
	current = t;
	if (!t)
		return;
	heap_charge_to(&t->container->heap);
	host_fds_charge_to(t->container->payer ? &t->container->descriptors : NULL,
			   t->process->pid->serial);
	t->sleeper = sleeper_current();
	t->sleeper->killed = t->killed;
}

bool call_wants_restart(long result)
{
	return result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK;
}

void call_rewind(struct regs *regs)
{
	regs->rax = regs->orig_rax;
	regs->rip -= SYSCALL_LENGTH;
}

void task_end_interrupted_call(struct task *t, struct regs *regs, bool restartable)
{
	long result = (long)regs->rax;

	if (!t->call_interrupted)
		return;
	if (t->restart.done)
		regs->rax = t->restart.done;
	else if (result == -ERESTARTNOINTR || (result == -ERESTARTSYS && restartable))
		call_rewind(regs);
	else
		regs->rax = (uint64_t)-EINTR;
	t->call_interrupted = false;
	t->restart = (struct restart){ 0 };
}

static bool must_rest(const struct task *t)
{
	return t->container->rest_requests && !t->excused;
}

static bool must_park(const struct task *t)
{
	return t->held || t->vfork_child || (t->process->stop_signal && !t->ptrace) || must_rest(t);
}

/* Only a task's own thread can ask its stub for these. Without them it cannot be saved. */
static void come_to_rest(struct task *t)
{
	struct fpu_state fpu;

	context_settle(t->context);
	t->cpu_time_at_rest = task_cpu_time(t);
	if (context_get_fpu(t->context, &fpu) == 0)
		t->fpu_at_rest = heap_copy(fpu.bytes, sizeof(fpu.bytes));
	t->resting = true;
	waitq_wake(&t->container->rest_changed, ALL_EVENTS);
}

void task_wait_parked(struct task *t)
{
	if (t->container->rest_requests && !t->resting)
		come_to_rest(t);
	else
		IGNORE(sleep_killable(FOREVER));
}

void task_unpark(struct task *t)
{
	t->resting = false;
	heap_free(MOVE(t->fpu_at_rest));
}

static void park(struct task *t)
{
	while (!t->killed && must_park(t)) {
		/* Once it rests, its parent may have been saved, and would miss the SIGCHLD. */
		if (!(t->resting && must_rest(t))) {
			t->stopped = t->process->stop_signal;
			process_check_stopped(t->process);
		}
		task_wait_parked(t);
	}
	t->stopped = false;
	task_unpark(t);
}

/* Leaves `attention` clear, unless the task is killed or its stub has yet to end a call. */
static void attend(struct task *t)
{
	if (t->attention && !t->killed && context_has_parting_orders(t->context))
		return context_interrupt(t->context);
	while (t->attention && !t->killed) {
		if (must_park(t)) {
			park(t);
		} else if (!(t->ptrace && ptrace_attend(t)) && !signal_deliver_next(t)) {
			t->attention = t->sleeper->interrupted = false;
			signal_retarget(t->process, t->process->signals.pending);
			signal_restore_mask(t);
		}
	}
}

long task_literal_result(struct task *t, long value)
{
	context_regs(t->context)->rax = (uint64_t)value;
	t->regs_replaced = true;
	return value;
}

static void set_result(struct task *t, long result)
{
	if (t->regs_replaced) {
		t->regs_replaced = false;
		return;
	}
	context_set_result(t->context, result);
	if (call_wants_restart(result))
		t->call_interrupted = t->attention = true;
	else if (t->restore_mask && result != -EINTR)
		signal_restore_mask(t);
}

/* Whether the call is to be run again. */
static bool attend_after_call(struct task *t)
{
	bool again;

	if (!t->attention)
		return false;
	attend(t);
	again = t->call_interrupted && !t->killed;
	t->call_interrupted = false;
	return again;
}

static bool conclude_call(struct task *t, long result)
{
	set_result(t, result);
	return attend_after_call(t);
}

long task_dispatch(struct task *t)
{
	hostio_gather_closes();
	long result =
		t->seccomp ? seccomp_dispatch(t, &t->call) : t->container->dispatch(t, &t->call);

	hostio_finish_closes();
	return result;
}

static void serve_call(struct task *t)
{
	/* A call that was on its way when the stub was suspended waits for the end of the stop. */
	if (t->stopped && !conclude_call(t, -ERESTARTNOINTR))
		return;
	while (conclude_call(t, t->ptrace ? ptrace_dispatch(t) : task_dispatch(t)))
		continue;
	t->restart = (struct restart){ 0 };
}

/* The wait was on a host futex, so it is the stub that must take it up again. */
static void resume_host_wait(struct task *t)
{
	t->call_was_nap = true;
	if (conclude_call(t, t->call.arg[FUTEX_TIMEOUT_ARG] ? -ERESTARTNOHAND : -ERESTARTSYS))
		call_rewind(context_regs(t->context));
	t->call_was_nap = false;
}

/* May yield. */
static bool is_yet_to_wait(const struct task *t, int64_t since_release)
{
	if (!t->restarting || !t->sleeper || t->sleeper->asleep || t->killed)
		return false;
	if (!t->in_guest || since_release >= RESTART_PATIENCE)
		return since_release < RESTART_PATIENCE;
	/* Nothing tells us if a wait on a host futex has ended at once, but that the thread runs.
	 */
	return !context_napping(t->context) &&
	       (since_release < NAP_PATIENCE || context_cpu_time(t->context) < NAP_PATIENCE);
}

/* So that a restored task finds those waiting that were, when it wakes or counts them. */
static void let_others_wait(const struct container *c, int64_t released)
{
	for (struct task *t = TAILQ_FIRST(&c->tasks); t;) {
		SCOPED(task) struct task *held = task_get(t);

		if (!is_yet_to_wait(t, clock_monotonic() - released) && held->state != TASK_REAPED)
			t = TAILQ_NEXT(t, in_container);
		else if (sleep_killable(deadline_after(RESTART_POLL)) == -EINTR)
			return;
		else
			t = TAILQ_FIRST(&c->tasks);
	}
}

void task_carry_on(struct task *t, struct ptrace *tie)
{
	long result;

	if (tie && ptrace_carry_on(t, tie, &result))
		set_result(t, result);
	t->attention = true;
	bool again = attend_after_call(t);
	int64_t released = clock_monotonic();

	if (again && t->call_was_nap)
		call_rewind(context_regs(t->context));
	else if (again)
		serve_call(t);
	t->restarting = again && t->call_was_nap;
	t->makes_way = !t->restarting;
	if (t->makes_way)
		let_others_wait(t->container, released);
	t->makes_way = t->call_was_nap = t->regs_replaced = false;
	t->restart = (struct restart){ 0 };
}

static void raise_fault(struct task *t, const struct fault *fault)
{
	struct abi_siginfo info = { .signo = fault->signal, .code = fault->code };

	if (info.signo == SIGSEGV && info.code == SEGV_MAPERR &&
	    memory_fault_grows_stack(t, fault->address))
		return;
	if (!signal_valid(info.signo) || !(SIGNAL_BIT(info.signo) & SIGNALS_SYNCHRONOUS))
		info.signo = SIGSEGV;
	info.fault.address = fault->address;
	t->last_fault = *fault;
	signal_force(t, &info);
}

static void handle_event(struct task *t, const struct event *event)
{
	uint64_t site = context_hot_site(t->context);

	if (site)
		mm_patch(MM_CALLER(t), site);
	switch (event->kind) {
	case EVENT_SYSCALL:
		t->call = event->call;
		hostio_make_room();
		return event->cut_short ? resume_host_wait(t) : serve_call(t);
	case EVENT_FAULT:
		return raise_fault(t, &event->fault);
	case EVENT_INTERRUPT:
		t->attention = true;
		return;
	case EVENT_REFUSAL:
		return set_result(t, mm_take_back(t->mm, event->error));
	case EVENT_GONE:
		return process_exit(t->process, SIGKILL);
	}
}

static void run_guest(struct task *t, struct event *ret)
{
	if (t->process->timers)
		timers_resume(t->process);
	t->in_guest = true;
	context_run(t->context, ret);
	t->in_guest = false;
	if (t->barrier_awaited)
		waitq_wake(&t->container->rest_changed, ALL_EVENTS);
	t->barrier_awaited = false;
}

void task_run(struct task *t)
{
	struct event event;

	memory_confine_if_ruled(t);
	for (attend(t); !t->killed; attend(t)) {
		run_guest(t, &event);
		if (!t->killed)
			handle_event(t, &event);
	}
}

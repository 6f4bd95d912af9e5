/*
 * A hostile stub can ignore an interrupt, or answer it and run on. So a process that should have
 * been still for a while has its stub suspended: one that is stopped or told to, or whose
 * limit on time is not watched because it sleeps.
 *
 * An honest stub that is starved or frozen cannot be told from a hostile one, so nothing here harms
 * it. While no task waits for the stub, suspending it changes nothing, and it is resumed as soon as
 * one does. The exception is a stop by a signal, which the suspension then stands for.
 *
 * Where the stop cannot come about without the stub's answer, the stub is pressed for it instead,
 * and killed if it proves to be running something else.
 */
#include "sentry/kernel/internal.h"

#include "lib/log.h"
#include "sentry/kernel/ptrace.h"
#include "sentry/kernel/timers.h"
#include "sentry/mm/mm.h"
#include "sentry/sync/clock.h"

#define PATIENCE (200 * NS_PER_MS)

static void look_later(struct process *p)
{
	timer_arm(&p->restraint, deadline_after(PATIENCE));
}

/* One that a traced task may take is its tracer's to deliver. */
static struct sigqueue *queue_with_sigstop(struct process *p)
{
	bool traced = false;
	struct task *t;

	TAILQ_FOREACH(t, &p->tasks, in_process) {
		if (t->context && !t->ptrace && (t->signals.pending & SIGNAL_BIT(SIGSTOP)))
			return &t->signals;
		traced |= t->context && t->ptrace;
	}
	return !traced && (p->signals.pending & SIGNAL_BIT(SIGSTOP)) ? &p->signals : NULL;
}

/* In place of a task that has not come for it. */
static bool take_sigstop(struct process *p)
{
	struct sigqueue *queue = p->stop_signal || p->exiting ? NULL : queue_with_sigstop(p);

	if (!queue)
		return false;
	sigqueue_discard(queue, SIGNAL_BIT(SIGSTOP));
	process_begin_stop(p, SIGSTOP);
	return true;
}

/* A traced task has not come for it either, but another may. */
static void offer_sigstop(struct process *p)
{
	struct task *t;

	if (!(p->signals.pending & SIGNAL_BIT(SIGSTOP)))
		return;
	TAILQ_FOREACH(t, &p->tasks, in_process)
		if (t->context && !t->attention)
			task_interrupt(t);
}

/* An order that is held up keeps all who share the address space from changing its layout. */
static bool holds_up_others(const struct process *p)
{
	const struct task *own = process_live_task(p), *t;

	if (!own || !own->mm || !mm_is_changing(own->mm))
		return false;
	TAILQ_FOREACH(t, &p->container->tasks, in_container)
		if (t->mm == own->mm && t->process != p)
			return true;
	return false;
}

/* A tracer, like a snapshot, needs registers that only the stub can give. */
static bool owes_tracer(const struct task *t)
{
	return t->context && t->ptrace && !ptrace_is_stopped(t);
}

static bool keeps_tracer_waiting(const struct task *t)
{
	return owes_tracer(t) && t->attention;
}

/* Its child has to be watched until the birth is over. */
static bool is_cloning(const struct task *t)
{
	return t->cloning;
}

static bool any_task(const struct process *p, bool (*test)(const struct task *t))
{
	const struct task *t;

	TAILQ_FOREACH(t, &p->tasks, in_process)
		if (test(t))
			return true;
	return false;
}

static bool can_stop_by_force(const struct process *p)
{
	if (any_task(p, owes_tracer))
		return false;
	if (p->exiting)
		return p->sigstop_sent;
	return p->stop_signal && !p->container->rest_requests && !any_task(p, is_cloning) &&
	       !holds_up_others(p);
}

static void count_as_stopped(struct process *p)
{
	struct task *t;

	TAILQ_FOREACH(t, &p->tasks, in_process)
		t->stopped |= t->state == TASK_ALIVE && !t->ptrace;
	process_check_stopped(p);
}

/* A process that is on its way out cannot stop, so it goes without waiting for its stub. */
static void stop_by_force(struct process *p)
{
	if (!stub_suspend(p->stub, &p->restraint))
		return;
	if (p->exiting)
		process_exit(p, p->exit_status);
	else
		count_as_stopped(p);
}

static void press(struct process *p)
{
	if (stub_press(p->stub, &p->restraint))
		return;
	log_warning_once("process %d is killed: it has tampered with its stub, and will not stop",
			 pid_nr(p->pid, pid_ns_of(p->pid)));
	process_exit(p, SIGKILL);
}

static void look_at_awaited(struct process *p)
{
	if (p->timers)
		timers_resume(p);
	if (take_sigstop(p))
		return;
	offer_sigstop(p);
	if (can_stop_by_force(p))
		stop_by_force(p);
	else if (p->stop_signal || any_task(p, keeps_tracer_waiting))
		press(p);
	else
		stub_resume(p->stub);
}

static bool is_restrained(const struct process *p)
{
	return p->stop_signal || p->sigstop_sent || any_task(p, ptrace_is_stopped) ||
	       any_task(p, keeps_tracer_waiting) || p->rlimits[RLIMIT_CPU].soft != RLIM_INFINITY;
}

static void look(struct timer *timer)
{
	SCOPED(process)
	struct process *p = process_get(CONTAINER_OF(timer, struct process, restraint));

	if (stub_is_awaited(p->stub))
		return look_at_awaited(p);
	if (p->stop_complete)
		stub_relent(p->stub);
	if (!is_restrained(p))
		stub_resume(p->stub);
	else if (stub_dismiss_spares(p->stub)) /* they could not end once it is suspended */
		look_later(p);
	else
		stub_suspend(p->stub, &p->restraint);
}

void process_restrain(struct process *p)
{
	if (!p->stub || !stubs_can_disobey())
		return;
	p->restraint.fire = look;
	if (stub_is_suspended(p->stub))
		timer_arm(&p->restraint, clock_monotonic());
	else if (!p->restraint.armed)
		look_later(p);
}

/* The look that is put off may have stood in for the watch on RLIMIT_CPU. */
void process_renew_patience(struct process *p)
{
	if (p->timers)
		timers_resume(p);
	timer_cancel(&p->restraint);
	process_restrain(p);
}

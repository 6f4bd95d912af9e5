/*
 * A hostile stub can ignore an interrupt, or answer it and run on. So a process that should have
 * been still for a while has its stub suspended: one that is stopped or told to, or whose
 * RLIMIT_CPU is not watched because it sleeps.
 *
 * An honest stub that is starved or frozen cannot be told from a hostile one, so nothing here harms
 * it. While no task waits for the stub, suspending it changes nothing, and it is resumed as soon as
 * one does. The exception is a stop by a signal, which the suspension then stands for.
 */
#include "sentry/kernel/internal.h"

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

/* An order that is held up keeps all who share the address space from changing its layout. */
static const struct mm *changing_mm(const struct process *p)
{
	const struct task *t = process_live_task(p);

	return t && t->mm && mm_is_changing(t->mm) ? t->mm : NULL;
}

static bool is_held(const struct process *p)
{
	return stub_is_suspended(p->stub) || (p->stop_signal && stub_is_awaited(p->stub));
}

/* What the other processes in such an address space do. */
enum sharers {
	SHARERS_NONE,
	SHARERS_HELD,
	SHARERS_RUN
};

static enum sharers sharers_of(const struct process *p)
{
	const struct mm *mm = changing_mm(p);
	enum sharers found = SHARERS_NONE;
	const struct task *t;

	TAILQ_FOREACH(t, &p->container->tasks, in_container)
		if (mm && t->mm == mm && t->process != p && found != SHARERS_RUN)
			found = is_held(t->process) ? SHARERS_HELD : SHARERS_RUN;
	return found;
}

/* A tracer, like a snapshot, needs registers that only the stub can give. */
static bool owes_tracer(const struct task *t)
{
	return t->context && t->ptrace && !ptrace_is_stopped(t);
}

static bool any_task(const struct process *p, bool (*test)(const struct task *t))
{
	const struct task *t;

	TAILQ_FOREACH(t, &p->tasks, in_process)
		if (test(t))
			return true;
	return false;
}

static bool is_to_stop(const struct process *p)
{
	if (any_task(p, owes_tracer))
		return false;
	return p->exiting ? p->sigstop_sent : p->stop_signal && !p->container->rest_requests;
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
	enum sharers sharers = p->exiting ? SHARERS_NONE : sharers_of(p);

	if (sharers != SHARERS_NONE)
		look_later(p);
	if (sharers == SHARERS_RUN)
		return stub_resume(p->stub);
	if (!stub_suspend(p->stub, &p->restraint))
		return;
	if (p->exiting)
		process_exit(p, p->exit_status);
	else
		count_as_stopped(p);
}

static void look_at_awaited(struct process *p)
{
	if (p->timers)
		timers_resume(p);
	if (take_sigstop(p))
		return;
	if (is_to_stop(p))
		stop_by_force(p);
	else
		stub_resume(p->stub);
}

static bool is_restrained(const struct process *p)
{
	return p->stop_signal || p->sigstop_sent || any_task(p, ptrace_is_stopped) ||
	       p->rlimits[RLIMIT_CPU].soft != RLIM_INFINITY;
}

static void look(struct timer *timer)
{
	SCOPED(process)
	struct process *p = process_get(CONTAINER_OF(timer, struct process, restraint));

	if (stub_is_awaited(p->stub) || changing_mm(p))
		look_at_awaited(p);
	else if (!is_restrained(p))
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

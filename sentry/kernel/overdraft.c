/*
 * A hostile stub can map anonymous memory without asking. So while a process with an RLIMIT_AS or
 * RLIMIT_DATA can run, the host's figures are compared with its list of mappings now and then, and
 * it is killed if it has more than both its limit and the list allow.
 *
 * One that is idle has its stub suspended, and is not looked at until that goes on. The looks are
 * taken by a thread that lasts while some are due, since the gofer may keep it waiting.
 */
#include "sentry/kernel/internal.h"

#include "lib/log.h"
#include "sentry/mm/mm.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/thread.h"

#define PERIOD (200 * NS_PER_MS)

static TAILQ_HEAD(, process) due = TAILQ_HEAD_INITIALIZER(due); /* each with a reference */

bool process_limits_memory(const struct process *p)
{
	return p->rlimits[RLIMIT_AS].soft != RLIM_INFINITY ||
	       p->rlimits[RLIMIT_DATA].soft != RLIM_INFINITY;
}

/* A task that is exiting counts, since its stub can keep it waiting for ever. */
static const struct mm *watched_mm(const struct process *p)
{
	const struct task *t;

	TAILQ_FOREACH(t, &p->tasks, in_process)
		if (t->mm)
			return p->stub && process_limits_memory(p) ? t->mm : NULL;
	return NULL;
}

/* A stub that has traded its mailboxes for memory is no larger, but has more private pages. */
static bool is_overdrawn(const struct process *p, const struct footprint *has)
{
	struct mm_extent honest = mm_honest_extent(watched_mm(p));

	return MAX(has->mapped, has->anonymous) > MAX(honest.total, p->rlimits[RLIMIT_AS].soft) ||
	       has->writable > MAX(honest.writable, p->rlimits[RLIMIT_DATA].soft);
}

static void kill_overdrawn(struct process *p)
{
	log_warning_once("a process is killed: it went behind the Sentry's back for memory "
			 "beyond its RLIMIT_AS or RLIMIT_DATA");
	process_exit(p, SIGKILL);
}

/* A thread that waits on a host futex could wake unseen, so it must come to wait on ours. */
static void put_to_rest(struct process *p)
{
	struct task *t;

	TAILQ_FOREACH(t, &p->tasks, in_process)
		if (t->in_guest && context_napping(t->context))
			futex_end_shortcut(t);
	if (!stub_is_awaited(p->stub))
		process_restrain(p);
}

static void plan_next_look(struct process *p)
{
	int64_t used = stub_cpu_time(p->stub);

	if (used == p->overdraft.cpu_time)
		put_to_rest(p);
	p->overdraft.cpu_time = used;
	process_watch_memory(p);
}

static void look(struct process *p)
{
	SCOPED(stub) struct stub *stub = stub_get(p->stub);
	struct footprint has;
	int error = stub_footprint(stub, &has);

	if (p->stub != stub || !watched_mm(p))
		return;
	if (error == -ENODATA)
		process_exit(p, SIGKILL);
	else if (!error && is_overdrawn(p, &has))
		kill_overdrawn(p);
	else if (!stub_is_suspended(stub))
		plan_next_look(p);
}

static void look_at_due(void *unused)
{
	for (struct process *p; (p = TAILQ_FIRST(&due)); process_put(p)) {
		if (watched_mm(p))
			look(p);
		TAILQ_REMOVE(&due, p, overdraft.in_due);
		p->overdraft.is_due = false;
	}
}

static void fall_due(struct timer *timer)
{
	struct process *p = CONTAINER_OF(timer, struct process, overdraft.timer);
	bool unborn = TAILQ_EMPTY(&p->tasks);

	if (!unborn && !watched_mm(p))
		return;
	if (unborn || p->overdraft.is_due ||
	    (TAILQ_EMPTY(&due) && thread_start(look_at_due, NULL) < 0))
		return process_watch_memory(p);
	p->overdraft.is_due = true;
	process_get(p);
	TAILQ_INSERT_TAIL(&due, p, overdraft.in_due);
}

void process_watch_memory(struct process *p)
{
	if (!process_limits_memory(p) || !p->stub || p->overdraft.timer.armed ||
	    !stubs_can_disobey())
		return;
	p->overdraft.timer.fire = fall_due;
	timer_arm(&p->overdraft.timer, deadline_after(PERIOD));
}

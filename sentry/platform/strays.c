/*
 * A stub that was allowed to clone can keep the child from showing its token. That child is ours
 * but unknown to us, and would outlive a SIGKILL of the guest process. So after every birth that
 * failed, the pids are searched for children that are no stub.
 *
 * A token proves only that a child was passed a secret: a stray can complete another birth, whose
 * own child is then the stray. So a search covers every pid since the *mark*, which moves only when
 * all older children are known: as a search begins, and now and then while all births succeed.
 *
 * A birth can also be left unfinished, honestly too. While any is, the pids are searched now and
 * then for a child that runs: an honest one shows its token and falls asleep. Killing one in error
 * only makes its parent try again.
 */
#include "lib/list.h"
#include "sentry/host/process.h"
#include "sentry/host/thread.h"
#include "sentry/platform/internal.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"
#include "sentry/sync/heap.h"

enum {
	FIRST_CHILD_PID = 2,
	PID_LIMIT = 1 << 22,
	PIDS_AT_ONCE = 2048,
	PIDS_BETWEEN_MARKS = 1024,
	/* The host skips the pids that are in use. We count on one in so many being free. */
	ONE_FREE_IN = 16,
};

#define SEARCH_DELAY (10 * NS_PER_MS)
#define SEARCH_PAUSE NS_PER_MS
#define PATROL_INTERVAL (200 * NS_PER_MS)
#define NEWBORN_CPU_TIME (25 * NS_PER_MS)

/* A child that a birth under way may account for, or may yet disown. */
struct spared {
	pid_t pid;
	SLIST_ENTRY(spared) link;
};

static void search(struct timer *unused);
static void begin_patrol(struct timer *unused);

static struct timer timer = { .fire = search }, patrol = { .fire = begin_patrol };
static SLIST_HEAD(, spared) spared;
static pid_t next = 1, last, last_after_wrap; /* what is left of the search under way */
static bool due, due_in_full;
static bool strict; /* the search under way was due, and is no mere patrol */
static uint64_t clones, births_under_way;

static pid_t mark = 1;
static uint64_t taken_at_mark;
static pid_t highest = 1; /* that the host is known to have handed out */
static pid_t ceiling;     /* that it can have handed out before the mark */

/* The host hands pids out in order, and each clone and each thread of ours takes at most one. */
static uint64_t taken_since_mark(void)
{
	return clones + host_threads_started() - taken_at_mark;
}

static void raise_ceiling(void)
{
	ceiling = MAX(ceiling,
		      (pid_t)MIN((uint64_t)highest + taken_since_mark(), (uint64_t)PID_LIMIT));
}

/* Whoever enters the pid namespace from outside takes pids too, which only a probe can tell. */
static void move_mark(pid_t probed)
{
	raise_ceiling();
	if (probed <= 0)
		return;
	mark = probed;
	taken_at_mark = clones + host_threads_started() - births_under_way;
	highest = MAX(highest, probed);
	ceiling = MAX(ceiling, probed);
}

static bool is_searching(void)
{
	return next <= last;
}

void strays_note_clone(void)
{
	clones++;
}

void strays_suspect(void)
{
	due = true;
	if (!timer.armed)
		timer_arm(&timer, deadline_after(SEARCH_DELAY));
}

void strays_patrol(void)
{
	if (!patrol.armed)
		timer_arm(&patrol, deadline_after(PATROL_INTERVAL));
}

static void begin_patrol(struct timer *unused)
{
	strays_patrol();
	if (!timer.armed)
		timer_arm(&timer, clock_monotonic());
}

void strays_begin_birth(void)
{
	births_under_way++;
}

/* The child may be a stray that the search had yet to reach, and the birth's own beyond its end. */
void strays_end_birth(pid_t pid)
{
	if (!--births_under_way)
		timer_cancel(&patrol);
	highest = MAX(highest, pid);
	if (pid && strict && is_searching())
		strays_suspect();
	if (!births_under_way && !due && !is_searching() &&
	    taken_since_mark() >= PIDS_BETWEEN_MARKS)
		move_mark(host_thread_probe());
}

static bool may_be_newborn(pid_t pid)
{
	return (!strict || platform->awaits(pid)) &&
	       host_cpu_time(pid, HOST_CPU_EXACT) < NEWBORN_CPU_TIME;
}

static bool is_dealt_with(pid_t pid)
{
	return !host_is_child(pid) || stub_find(pid) ||
	       (!may_be_newborn(pid) && stub_condemn(pid) == 0);
}

static void spare(pid_t pid)
{
	struct spared *s;

	due |= strict;
	SLIST_FOREACH(s, &spared, link) {
		if (s->pid == pid)
			return;
	}
	s = NEW(struct spared);
	due_in_full |= !s;
	if (!s)
		return;
	s->pid = pid;
	SLIST_INSERT_HEAD(&spared, s, link);
}

static void judge_spared(void)
{
	for (struct spared **at = &SLIST_FIRST(&spared), *s; (s = *at);) {
		if (is_dealt_with(s->pid)) {
			*at = SLIST_NEXT(s, link);
			heap_free(s);
		} else {
			at = &SLIST_NEXT(s, link);
			due |= strict;
		}
	}
}

/* If the numbers can have gone right round, it takes all of them: that is once in many clones. */
static void begin_search(void)
{
	pid_t from = mark, probed = host_thread_probe();
	bool in_full = due_in_full || probed <= 0 ||
		       taken_since_mark() * ONE_FREE_IN >= (uint64_t)MAX(highest, probed);

	move_mark(probed);
	next = in_full ? FIRST_CHILD_PID : from;
	last = in_full || probed <= from ? ceiling : probed;
	last_after_wrap = !in_full && probed <= from ? probed : 0;
	strict = due;
	due = due_in_full = false;
	judge_spared();
}

/* If it is strict, an honest newborn that no birth accounts for yet is killed too. */
static void search(struct timer *unused)
{
	if (!is_searching())
		begin_search();
	for (pid_t end = MIN(next + PIDS_AT_ONCE, last); next <= end; next++) {
		if (!is_dealt_with(next))
			spare(next);
	}
	if (!is_searching() && last_after_wrap) {
		next = FIRST_CHILD_PID;
		last = last_after_wrap;
		last_after_wrap = 0;
	}
	if (is_searching() || due)
		timer_arm(&timer, deadline_after(is_searching() ? SEARCH_PAUSE : SEARCH_DELAY));
}

/*
 * Telling a stub that will not answer from one that is slow to. Wall time says nothing, since an
 * honest stub can be starved, frozen or waiting for a disk. Nor does CPU time alone, since one
 * munmap or page fault can take the host any amount; and the host only samples which part was the
 * user's, at ticks that a guest can dodge.
 *
 * So the stub runs in *slices*. When it has used a little CPU time it is suspended, and once the
 * host has stopped it, resumed. The host stops a thread only on its way out of the kernel, so a
 * call or a fault ends one slice at most, however long it takes. An honest stub needs one for each
 * order, which it earns back, and for each page that it copies.
 */
#include "sentry/host/process.h"
#include "sentry/platform/internal.h"
#include "sentry/platform/stub/mailbox.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"

#define SLICE_FOR_A_THREAD (4 * NS_PER_MS)
#define SHORTEST_PAUSE (5 * NS_PER_MS)
#define LONGEST_PAUSE (200 * NS_PER_MS)

enum {
	SLICES_UNTIL_HURRIED = 32,
	SLICES_MAX = 100
};

_Static_assert(WINDOW_SIZE / PAGE_SIZE < SLICES_MAX / 2, "results, or prefetched arguments");
_Static_assert(SLICES_UNTIL_HURRIED + TOUCH_PIECE / PAGE_SIZE < SLICES_MAX, "ORDER_TOUCH");

static bool may_run(const struct stub *s)
{
	const struct context *c;

	LIST_FOREACH(c, &s->contexts, link) {
		if (context_may_run(c))
			return true;
	}
	return false;
}

static void set_hurried(struct stub *s, bool hurried)
{
	struct context *c;

	LIST_FOREACH(c, &s->contexts, link)
		c->page->hurried = hurried;
}

static void begin_slice(struct stub *s)
{
	s->pressure.on = true;
	s->pressure.slice_start = stub_cpu_time(s);
	s->pressure.pause = SHORTEST_PAUSE;
	stub_resume(s);
}

/* Threads that have left it may still be ending. */
static bool has_used_slice(const struct stub *s)
{
	return s->pressure.seen - s->pressure.slice_start >= SLICE_FOR_A_THREAD * s->most_contexts;
}

static void end_slice(struct stub *s, struct timer *again)
{
	if (++s->pressure.slices >= SLICES_UNTIL_HURRIED)
		set_hurried(s, true);
	stub_suspend(s, again);
}

/* One that does not run at all is looked at less and less often. */
static void read_clock(struct stub *s)
{
	struct pressure *p = &s->pressure;
	int64_t now = stub_cpu_time(s);

	p->pause = now == p->seen ? MIN(2 * p->pause, LONGEST_PAUSE) : 0;
	p->pause = MAX(p->pause, SHORTEST_PAUSE);
	p->seen = now;
}

static void run_in_slices(struct stub *s, struct timer *again)
{
	read_clock(s);
	if (stub_is_suspended(s) ? host_has_stopped(s->pid) : !s->pressure.on)
		begin_slice(s);
	else if (!stub_is_suspended(s) && has_used_slice(s))
		end_slice(s, again);
}

bool stub_press(struct stub *s, struct timer *again)
{
	bool free_to_run = may_run(s);

	if (stub_is_finished(s))
		return true;
	if (free_to_run)
		stub_resume(s);
	else
		run_in_slices(s, again);
	timer_arm(again, deadline_after(free_to_run ? LONGEST_PAUSE : s->pressure.pause));
	return s->pressure.slices < SLICES_MAX;
}

void stub_relent(struct stub *s)
{
	if (!s->pressure.on)
		return;
	set_hurried(s, false);
	s->pressure = (struct pressure){ 0 };
}

/*
 * A stub that was allowed to clone can keep the child from showing its token. That child is ours
 * but unknown to us, and would outlive a SIGKILL of the guest process. So after every birth that
 * failed, the pids that were handed out since are searched for children that are no stub.
 */
#include "sentry/host/process.h"
#include "sentry/host/thread.h"
#include "sentry/platform/internal.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"

enum {
	PID_LIMIT = 1 << 22,
	PIDS_AT_ONCE = 2048
};

#define SEARCH_DELAY (10 * NS_PER_MS)
#define SEARCH_PAUSE NS_PER_MS

/* In less time than this, the host cannot have gone through all of its pids. */
#define WRAP_TIME (250 * NS_PER_MS)

static void search(struct timer *unused);

static struct timer timer = { .fire = search };
static pid_t next, last;    /* what is left of the search under way */
static pid_t suspect_after; /* 0: no further search is due */
static int64_t suspect_since;

void strays_suspect(pid_t after, int64_t since)
{
	suspect_since = suspect_after ? MIN(suspect_since, since) : since;
	suspect_after = suspect_after ? MIN(suspect_after, after) : after;
	if (!timer.armed)
		timer_arm(&timer, deadline_after(SEARCH_DELAY));
}

static void plan_search(void)
{
	pid_t newest = host_thread_probe();
	bool bounded = newest > suspect_after && clock_monotonic() - suspect_since < WRAP_TIME;

	next = bounded ? suspect_after : 2;
	last = bounded ? newest : PID_LIMIT;
	suspect_after = 0;
}

/* A birth may claim a stray and then show another child, so one that is spared is met again. */
static void judge(pid_t pid)
{
	if (!host_is_child(pid) || stub_find(pid))
		return;
	if (platform->awaits && platform->awaits(pid))
		strays_suspect(pid - 1, clock_monotonic());
	else
		host_kill(pid, SIGKILL);
}

/* An honest newborn that no birth accounts for yet is killed too; its parent then tries again. */
static void search(struct timer *unused)
{
	if (next >= last)
		plan_search();
	for (pid_t end = MIN(next + PIDS_AT_ONCE, last); next < end; next++)
		judge(next);
	if (next < last || suspect_after)
		timer_arm(&timer, deadline_after(next < last ? SEARCH_PAUSE : SEARCH_DELAY));
}

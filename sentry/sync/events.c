#include "sentry/sync/events.h"

#include "sentry/host/fd.h"
#include "sentry/host/poller.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/wait.h"

enum {
	EVENTS_AT_ONCE = 32,
	GATHERED_AT_ONCE = 128,
	TIMERS_AT_ONCE = 256,
	RETRY_NS = NS_PER_SEC / 50,
};

static int compare_timers(const struct timer *a, const struct timer *b)
{
	return a->deadline != b->deadline ? COMPARE(a->deadline, b->deadline) : COMPARE(a, b);
}

static RB_HEAD(timer_tree, timer) timers;
RB_DEFINE(timer_tree, timer, link, compare_timers)

/* When the host's alarm rings. It may be early: a cancelled timer is not worth a host call. */
static int64_t alarm_deadline = FOREVER;

/* By descriptor, so that an event which was fetched before a removal finds nothing. */
static struct host_watch *watches[HOST_FD_LIMIT];

static struct {
	size_t watches, attendants;
	bool watched; /* by the event thread */
} side;

static void set_alarm(int64_t deadline)
{
	alarm_deadline = deadline;
	host_poller_alarm(clock_to_host(deadline));
}

void timer_arm(struct timer *timer, int64_t deadline)
{
	timer_cancel(timer);
	timer->deadline = deadline;
	timer->armed = true;
	RB_INSERT(timer_tree, &timers, timer);
	if (deadline < alarm_deadline)
		set_alarm(deadline);
}

void timer_cancel(struct timer *timer)
{
	if (timer->armed)
		RB_REMOVE(timer_tree, &timers, timer);
	timer->armed = false;
}

static void fire_due_timers(void)
{
	int64_t now = clock_monotonic();
	struct timer *first;

	alarm_deadline = INT64_MIN; /* set once, below, whatever the callbacks arm */
	for (unsigned i = 0; i < TIMERS_AT_ONCE; i++) {
		first = RB_MIN(timer_tree, &timers);
		if (!first || first->deadline > now)
			break;
		timer_cancel(first);
		first->fire(first);
	}
	first = RB_MIN(timer_tree, &timers);
	alarm_deadline = FOREVER;
	if (first)
		set_alarm(first->deadline);
}

static void watch_side_if_needed(void)
{
	if (!side.watches || !side.attendants || side.watched)
		return;
	side.watched = true;
	host_poller_watch_side();
}

static void deliver(const struct epoll_event *event)
{
	struct host_watch *watch = watches[event->data.fd];

	if (watch)
		watch->ready(watch, event->events);
}

void events_attend(void)
{
	sleeper_current()->attends = true;
}

void events_gather(void)
{
	events_attend();
	if (!side.watches)
		return;

	struct epoll_event events[GATHERED_AT_ONCE];
	size_t count = host_poller_take_side(events, ARRAY_SIZE(events));

	for (size_t i = 0; i < count; i++)
		deliver(&events[i]);
}

void events_count_attendant(bool asleep)
{
	side.attendants += asleep ? 1 : -1;
	if (asleep)
		watch_side_if_needed();
}

static void serve_side(void)
{
	side.watched = false;
	if (side.attendants)
		events_gather();
	watch_side_if_needed();
}

int host_watch_set(struct host_watch *watch)
{
	if ((unsigned)watch->fd >= HOST_FD_LIMIT)
		return -EBADF;
	TRY(host_poller_control(watch->on_demand, watch->added ? EPOLL_CTL_MOD : EPOLL_CTL_ADD,
				watch->fd, watch->events));
	watches[watch->fd] = watch;
	side.watches += watch->on_demand && !watch->added;
	watch->added = true;
	watch_side_if_needed();
	return 0;
}

static LIST_HEAD(, host_watch) postponed;

static void stop_postponing(struct host_watch *watch)
{
	if (watch->postponed)
		LIST_REMOVE(watch, link);
	watch->postponed = false;
}

/* One that fails again goes to the head, behind this walk. */
static void retry_postponed(struct timer *unused)
{
	for (struct host_watch *watch = LIST_FIRST(&postponed), *next; watch; watch = next) {
		next = LIST_NEXT(watch, link);
		host_watch_insist(watch);
	}
}

void host_watch_insist(struct host_watch *watch)
{
	static struct timer retry = { .fire = retry_postponed };
	int err = host_watch_set(watch);

	stop_postponing(watch);
	if (err != -ENOMEM && err != -ENOSPC)
		return;
	watch->postponed = true;
	LIST_INSERT_HEAD(&postponed, watch, link);
	if (!retry.armed)
		timer_arm(&retry, clock_monotonic() + RETRY_NS);
}

void host_watch_remove(struct host_watch *watch)
{
	stop_postponing(watch);
	if (!watch->added)
		return;
	IGNORE(host_poller_control(watch->on_demand, EPOLL_CTL_DEL, watch->fd, 0));
	watches[watch->fd] = NULL;
	side.watches -= watch->on_demand;
	watch->added = false;
}

int events_init(void)
{
	return host_poller_init();
}

void events_run(void)
{
	for (;;) {
		struct epoll_event events[EVENTS_AT_ONCE];
		size_t count = UNLOCKED(host_poller_wait(events, ARRAY_SIZE(events)));

		for (size_t i = 0; i < count; i++) {
			int fd = events[i].data.fd;

			if (fd == HOST_POLLER_ALARM)
				fire_due_timers();
			else if (fd == HOST_POLLER_SIDE)
				serve_side();
			else
				deliver(&events[i]);
		}
	}
}

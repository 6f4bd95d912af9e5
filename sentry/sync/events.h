/*
 * The event thread: the Sentry's first thread, which sleeps until a timer is due or a host
 * descriptor is ready. Callbacks run on it with the kernel lock held. They may yield briefly but
 * never sleep; longer work goes to thread_start().
 */
#pragma once

#include "lib/base.h"
#include "lib/list.h"

/* Zeroes and a `fire` make an idle timer. Cancel it before freeing it. */
struct timer {
	RB_ENTRY(timer) link;
	int64_t deadline; /* on clock_monotonic() */
	bool armed;
	void (*fire)(struct timer *timer);
};

void timer_arm(struct timer *timer, int64_t deadline);
void timer_cancel(struct timer *timer);

struct host_watch {
	int fd;
	uint32_t events; /* epoll bits; add EPOLLET or EPOLLONESHOT as needed */
	void (*ready)(struct host_watch *watch, uint32_t events);
	bool added;
	bool on_demand; /* see below; `ready` must then not yield */
	bool postponed;
	LIST_ENTRY(host_watch) link; /* while it is */
};

/*
 * A busy server asks for its sockets' events itself, and waking the event thread for each packet
 * would only slow it. So a watch that is `on_demand` is served by events_gather(), and by the event
 * thread only while some thread attends: it sleeps, having called one of these two. Neither yields.
 */
void events_gather(void);
void events_attend(void);

/* For wait.c: a thread that attends falls asleep, or is woken. */
void events_count_attendant(bool asleep);

/* Starts watching, or applies new `events`. -EPERM: the file is always ready. */
MUST_USE int host_watch_set(struct host_watch *watch);

/* The same for a caller that cannot fail: while the host is short of memory, it is tried again. */
void host_watch_insist(struct host_watch *watch);

/* Call it before closing the descriptor. No callback starts afterwards. */
void host_watch_remove(struct host_watch *watch);

/* Before the Sentry's filter is installed. */
MUST_USE int events_init(void);

/* With the kernel lock held. */
NORETURN void events_run(void);

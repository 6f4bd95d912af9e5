/* The event thread's one epoll set, and the alarm in it. */
#pragma once

#include <sys/epoll.h>

#include "lib/base.h"

/* Before the Sentry's filter is installed. */
MUST_USE int host_poller_init(void);

/* `op` is an EPOLL_CTL_ operation. An event's `data.fd` is the descriptor. */
MUST_USE int host_poller_control(int op, int fd, uint32_t events);

/* Ends a wait at this time on the host's monotonic clock, with `data.fd` -1; FOREVER disarms. */
void host_poller_alarm(int64_t deadline);

size_t host_poller_wait(struct epoll_event *events, size_t room);

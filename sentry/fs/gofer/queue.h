/* One of the gofer's inotify instances (gofer/proto/proto.h), which the Sentry reads by itself. */
#pragma once

#include <sys/inotify.h>

#include "sentry/fs/gofer/internal.h"

/* Both yield. They return a descriptor, and a watch's number for gofer_unwatch(). */
MUST_USE int queue_open(struct gofer *g, enum gofer_queue queue);
MUST_USE int queue_watch(struct inode *inode, enum gofer_queue queue);

struct host_event {
	int number; /* of the watch; -1 with IN_Q_OVERFLOW */
	uint32_t mask, cookie;
	const char *name; /* NULL if it is about the watched file itself */
};

/* Hands over every event that was queued before the call, and perhaps more. Does not yield. */
void queue_drain(int fd, void (*take)(void *context, const struct host_event *event),
		 void *context);

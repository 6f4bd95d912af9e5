/*
 * Task events. They reach containerd in the order in which they were published, and wait for it
 * while it restarts. All of these need the lock.
 */
#pragma once

#include "lib/base.h"

enum topic {
	TOPIC_CREATE,       /* CreateEvent */
	TOPIC_START,        /* StartEvent */
	TOPIC_EXEC_ADDED,   /* ExecEvent, without a pid */
	TOPIC_EXEC_STARTED, /* ExecEvent */
	TOPIC_PAUSED,       /* TaskEvent */
	TOPIC_RESUMED,      /* TaskEvent */
	TOPIC_CHECKPOINTED, /* CheckpointEvent */
	TOPIC_OOM,          /* TaskEvent */
	TOPIC_EXIT,         /* ExitEvent */
	TOPIC_DELETE,       /* DeleteEvent */
};

void event_publish(enum topic topic, const void *message);

/* For the topics that only name a container. */
void event_announce(enum topic topic, const char *id);

/* Whether containerd is yet to hear of one. */
bool events_pending(void);

/* Yields until containerd has them all, or for a few seconds if it is away. */
void events_flush(void);

/*
 * The log may be a pipe that the guest has filled, and lines are made under the kernel lock. What
 * the host does not take at once is therefore queued, for a thread that lasts as long as the queue.
 */
#pragma once

#include "lib/base.h"

/* Until then, and after log_stop_queueing(), a line is written by the thread that makes it. */
void log_queue_start(void);

/* Yields until the lines made so far are written, or the caller is killed. */
void log_queue_keep_pace(void);

/* Before the Sentry exits. Yields until they are written, and stops queueing. */
void log_queue_finish(void);

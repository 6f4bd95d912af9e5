/*
 * --hold-after: a container comes to rest by itself during its Nth system call, and waits there for
 * a checkpoint. So a program can be saved at a chosen point, which is how snapshots are tested.
 */
#pragma once

#include "sentry/kernel/container.h"

/* Before it has a task. */
void container_hold_after(struct container *c, uint64_t calls);

/* Yields until it is held, if it is to be. -ESRCH if its init exits first. */
MUST_USE int container_await_hold(struct container *c);

/* Lets it make as many calls again. */
void container_end_hold(struct container *c);

/* The calls that a container's policies deny. They fail with EPERM, and are reported. */
#pragma once

#include "sentry/control/control.h"
#include "sentry/kernel/container.h"

/* Before the container has a task. The container frees what this makes, if anything. */
MUST_USE int denied_calls_install(struct container *c, const struct control_boot *boot);

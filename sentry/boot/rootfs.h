/* The guest's tree of mounts, built as the boot message describes it. Both functions yield. */
#pragma once

#include "sentry/control/control.h"
#include "sentry/fs/gofer/client.h"
#include "sentry/kernel/container.h"

void rootfs_register_types(void);

/* Gives the container its mounts and its names. Failures leave a message. */
MUST_USE int rootfs_build(struct container *c, struct gofer *gofer,
			  const struct control_boot *boot);

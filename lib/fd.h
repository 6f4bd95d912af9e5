/* Scoped descriptors, for the runtime and the gofer. The Sentry uses sentry/host/fd.h. */
#pragma once

#include <unistd.h>

#include "lib/base.h"

static inline void fd_drop(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline int fd_move(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

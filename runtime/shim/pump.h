/* A thread that copies one stream and never looks at its bytes. These need the lock. */
#pragma once

#include "lib/base.h"

/* All zeroes is at rest. */
struct pump {
	int from, to, stop;
	bool running; /* notified */
};

/*
 * Takes `from` and `to`, which do not block, and closes them at the end of the stream or once
 * `stop` is readable. If `to` is -1 or fails, the rest is thrown away, so that the writer is not
 * held up.
 */
MUST_USE int pump_start(struct pump *pump, int from, int to, int stop);

/* Adding the runtime handler to containerd's configuration. */
#pragma once

#include "lib/arena.h"

/* Returns whether a file had to change. `program` is the runtime, and `policy` may be NULL. */
MUST_USE int register_with_containerd(struct arena *a, const char *path, const char *program,
				      const char *policy);

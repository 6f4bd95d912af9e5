/* Who runs us, and where that user's things are kept. */
#pragma once

#include "lib/arena.h"

/* Not merely root of a user namespace, as under rootless podman. */
bool caller_is_host_root(struct arena *a);

/* PARENT/redoubt-UID, made if need be. It is an error if anyone else can use it. */
MUST_USE int caller_private_dir(struct arena *a, const char *parent, const char **ret);
MUST_USE int caller_private_dir_named(struct arena *a, const char *stem,
				      const char **ret); /* STEM-UID */

/* The default for --root. */
MUST_USE int caller_state_root(struct arena *a, const char **ret);

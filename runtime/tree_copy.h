/*
 * Copying and removing trees that a guest has written. No link is followed, and the depth is
 * bounded. These return a bare errno.
 */
#pragma once

#include "lib/arena.h"

/*
 * Copies a file or a folder to `name` in `dir`, with owners, modes, times, extended attributes,
 * holes and hard links. The folder `left_out` is copied as empty. `*at` is where it failed.
 */
MUST_USE int file_tree_copy(struct arena *a, const char *source, int dir, const char *name,
			    const char *left_out, const char **at);

/* At any depth. */
MUST_USE int file_tree_remove(int dir, const char *name);

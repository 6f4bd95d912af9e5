/*
 * Names that stay as they are: they cannot be removed, renamed or replaced, nor made if they are
 * missing. A name is known by its directory's identity, so every way to it is covered.
 */
#pragma once

#include "lib/arena.h"

/* Before gofer_serve(). The name and the arena must outlive it. */
MUST_USE int pinned_add(struct arena *a, int dir, const char *name);

/* -EPERM if the name is pinned. */
MUST_USE int pinned_check(int dir, const char *name);

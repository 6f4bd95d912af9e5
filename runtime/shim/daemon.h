/*
 * Finding or starting the shim of a pod. Its socket is named after containerd's address, the
 * namespace and the pod, or the container if it is in none.
 */
#pragma once

#include "lib/arena.h"

/* Prints the socket's address, and leaves it in the bundle for a containerd that has restarted. */
MUST_USE int daemon_start(struct arena *a);

/* Removes the socket that the bundle names, unless a shim still serves it. */
void daemon_sweep(struct arena *a);

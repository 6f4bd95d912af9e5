/* The host's user namespaces. */
#pragma once

#include "lib/arena.h"

/*
 * A caller that is not root becomes root of a new namespace, in which its files are root's and it
 * may make namespaces of the other kinds.
 */
MUST_USE int userns_become_root(void);

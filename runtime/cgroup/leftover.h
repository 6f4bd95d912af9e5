/*
 * A *leftover* is the cgroup of a deleted container, which Linux keeps for a process that is still
 * in it. It has that container's limits and BPF programs, so no later one may use it.
 *
 * Its mode marks it, since only its owner can set that. Whoever is to remove it also holds a lock
 * on it, and nobody else removes it meanwhile: the name could by then be a new cgroup's.
 */
#pragma once

#include "lib/base.h"

/* Locks and marks the open directory. False if that is another's job already. */
MUST_USE bool leftover_claim(int dir);

/* For one that systemd will remove. */
void leftover_mark(const char *path);
bool leftover_is_marked(const char *path);

/* Whether there is one at the path. One that is empty and that nobody has claimed goes now. */
bool leftover_lingers(const char *path);

/* Whether the open cgroup is still there. It calls only fstatat(). */
bool leftover_exists(int dir);

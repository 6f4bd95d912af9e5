/*
 * Removing a container's cgroups, now or when Linux allows it.
 *
 * The janitor is a jailed process that outlives `delete` for that alone. It hears from nobody, and
 * holds only the directories just above those that it is to remove (cgroup/leftover.h).
 */
#pragma once

#include "runtime/container/child.h"

/* Leaves what was `made` to a janitor, which starts on it once `occupant` has exited. */
MUST_USE int janitor_start(struct arena *a, const string_list *made, const struct child *occupant);

/* As cgroup_remove(), but what is still in use goes to a janitor, with a warning. */
MUST_USE int janitor_remove(struct arena *a, const string_list *made);

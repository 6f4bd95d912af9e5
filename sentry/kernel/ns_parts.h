/* What an IPC or a network namespace contains, in a snapshot. */
#pragma once

#include "sentry/kernel/namespace.h"
#include "sentry/snapshot/object.h"

/* Has each part saved, as records whose heads refer to the namespace. */
MUST_USE int ns_parts_save(struct saver *s, struct namespace *ns);

/* A task's `sem_undo`. Its `get` takes the task's reference. */
extern const struct object_type sem_undo_object;

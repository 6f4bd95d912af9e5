/* Removing a container that has no record: its `create` was killed, or the record is lost. */
#pragma once

#include "runtime/container/record.h"

/*
 * Ends its sandbox, and removes the cgroups in its journal and then the directory. -EAGAIN:
 * `create` was alive after all, and there is a record now.
 */
MUST_USE int discard_container(struct arena *a, struct record_dir *dir);

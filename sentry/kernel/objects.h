/*
 * The kernel's objects in a snapshot (snapshot/object.h), for other modules to refer to.
 *
 * While others are created and filled, a task or a process has its pid, its credentials and its
 * place in the container, but no stub and no thread. Nothing runs until loading has succeeded.
 */
#pragma once

#include "sentry/snapshot/object.h"

extern const struct object_type task_object, process_object, pid_object;
extern const struct object_type mm_object;      /* only one that a task has can be saved */
extern const struct object_type session_object; /* by its `struct session`; its terminal is not */

/* The container's own namespaces come back as those that the restorer's config has made. */
extern const struct object_type pid_ns_object, ns_set_object;
extern const struct object_type namespace_object; /* of any kind but user, mount and pid */

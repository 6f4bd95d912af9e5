/*
 * containerd's task service. A handler runs under the lock, with the container and the process that
 * its request names, and neither is freed meanwhile.
 */
#pragma once

#include "runtime/shim/server.h"

MUST_USE int service_call(struct call *call, const Request *request);

typedef int handler(struct call *call);

/* lifecycle.c: calls that make, start and remove processes. */
handler task_create, task_exec, task_start, task_delete, task_shutdown;

/* control.c: calls that act on them. */
handler task_kill, task_pause, task_resume, task_update, task_checkpoint, task_resize, task_close;

/* inspect.c: calls that only look. */
handler task_state, task_wait, task_pids, task_stats, task_connect;

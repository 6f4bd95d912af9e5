/* System V objects and message queues in a snapshot. */
#pragma once

#include "sentry/kernel/ipc/ipc.h"
#include "sentry/kernel/objects.h"
#include "sentry/vfs/fs_objects.h"

/* A base. Its `get` and `put` serve every kind. */
extern const struct object_type ipc_base_object;
extern const struct object_type sem_set_object, msg_queue_object, shm_segment_object;
extern const struct object_type mqueue_fs_object, mqueue_part_object;

/* How each record starts. Loading takes over a zeroed heap block, which may be NULL. */
void ipc_save_head(struct saver *s, const struct ipc_object *o);
MUST_USE int ipc_load_head(struct loader *l, const struct ipc_kind *kind, void *block,
			   struct ipc_object **ret);

/* Puts it in its table under the id and key that it has; -EEXIST if either is taken. */
MUST_USE int ipc_restore(struct namespace *ns, struct ipc_object *o);
struct ipc_table *ipc_table_for(struct namespace *ns, const struct ipc_kind *kind); /* or NULL */

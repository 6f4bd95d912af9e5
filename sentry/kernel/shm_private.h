/* Segments and their attachments, between shm.c and shm_snapshot.c. */
#pragma once

#include "sentry/kernel/shm.h"
#include "sentry/mm/mappable.h"
#include "sentry/snapshot/object.h"
#include "sentry/vfs/user.h"

struct segment {
	struct ipc_object object;
	struct mappable *memory; /* NULL until it is first attached */
	uint64_t size, attachments;
	int32_t first_key;
	int64_t atime, dtime;
	struct pid *creator, *last_user;
	struct charge lock; /* while it is SHM_LOCKED */
};

struct attachment {
	struct mappable mappable;
	struct ref ref;
	struct segment *segment;
	bool writable;
	bool restored; /* so it may be mapped though its namespace has gone */
};

extern const struct object_type shm_attachment_object;

/* Checks no limit. */
MUST_USE int shm_lock(struct segment *s, struct users *users, uid_t payer);

MUST_USE int shm_attachment_create(struct segment *s, bool writable, struct mappable **ret);

/* Shared memory in a snapshot. Each copy gets pages of its own, since its processes share them. */
#include <sys/shm.h>

#include "sentry/fs/saved_bytes.h"
#include "sentry/fs/store.h"
#include "sentry/host/fd.h"
#include "sentry/kernel/container.h"
#include "sentry/kernel/ipc/ipc_snapshot.h"
#include "sentry/kernel/memory.h"
#include "sentry/kernel/pid.h"
#include "sentry/kernel/shm_private.h"
#include "sentry/sync/heap.h"

static int memory_save(struct saver *s, void *object)
{
	int fd = shared_memory_fd(object);
	struct stat status;

	TRY(host_stat(fd, &status));
	return saved_bytes_save_fd(s, fd, status.st_size);
}

static int memory_create(struct loader *l, void **ret)
{
	SCOPED(saved_bytes) struct saved_bytes *bytes = NULL;
	SCOPED(mappable) struct mappable *m = NULL;

	TRY(saved_bytes_load(l, &bytes));
	if (saved_bytes_pages(bytes) > loader_container(l)->memory_size / PAGE_SIZE)
		return -ENOMEM;
	TRY(shared_memory_create(saved_bytes_size(bytes), &m));
	TRY(saved_bytes_copy_to_fd(bytes, INT64_MAX, shared_memory_fd(m)));
	*ret = MOVE(m);
	return 0;
}

OBJECT_TYPE(shared_memory_object) = { "shared_memory", &mappable_object, memory_save,
				      memory_create };

static const struct field segment_fields[] = {
	FIELD_IN(struct segment, size, 1, INT64_MAX),
	FIELD(struct segment, first_key),
	FIELD(struct segment, atime),
	FIELD(struct segment, dtime),
	{ 0 },
};

static int segment_save(struct saver *s, void *object)
{
	const struct segment *segment = object;

	ipc_save_head(s, object);
	save_fields(s, segment, segment_fields);
	save_pid(s, segment->creator);
	save_pid(s, segment->last_user);
	save_ref(s, &shared_memory_object, segment->memory);
	return 0;
}

static int segment_create(struct loader *l, void **ret)
{
	SCOPED(ipc_object) struct ipc_object *o = NULL;

	TRY(ipc_load_head(l, &shm_kind, NEW(struct segment), &o));
	struct segment *segment = CONTAINER_OF(o, struct segment, object);

	load_fields(l, segment, segment_fields);
	segment->creator = pid_get(load_pid(l));
	segment->last_user = pid_get(load_pid(l));
	struct mappable *memory = load_optional(l, &shared_memory_object);

	segment->memory = memory ? mappable_get(memory) : NULL;
	if (o->mode & SHM_LOCKED)
		TRY(shm_lock(segment, loader_users(l), o->uid));
	*ret = MOVE(o);
	return 0;
}

OBJECT_TYPE(shm_segment_object) = { "shm_segment", &ipc_base_object, segment_save, segment_create };

static int attachment_save(struct saver *s, void *object)
{
	const struct attachment *a = CONTAINER_OF(object, struct attachment, mappable);

	save_ref(s, &shm_segment_object, &a->segment->object);
	save_uint(s, a->writable);
	return 0;
}

static int attachment_load(struct loader *l, void **ret)
{
	struct segment *segment = load_ref(l, &shm_segment_object);
	bool writable = load_bool(l);
	struct mappable *m;

	TRY(load_status(l));
	TRY(shm_attachment_create(segment, writable, &m));
	CONTAINER_OF(m, struct attachment, mappable)->restored = true;
	*ret = m;
	return 0;
}

OBJECT_TYPE(shm_attachment_object) = { "shm_attachment", &mappable_object, attachment_save,
				       attachment_load };

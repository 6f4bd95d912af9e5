/* Semaphores, message queues and what all System V objects share. Whoever waited asks again. */
#include "sentry/kernel/ipc/ipc_snapshot.h"

#include "sentry/kernel/ipc/msg.h"
#include "sentry/kernel/ipc/sem.h"
#include "sentry/kernel/ns_parts.h"
#include "sentry/kernel/pid.h"
#include "sentry/sync/heap.h"

OBJECT_REFERENCES(ipc_object)

OBJECT_TYPE(ipc_base_object) = { .name = "ipc", .get = ipc_object_hold, .put = ipc_object_release };

static const struct field object_fields[] = {
	FIELD(struct ipc_object, key),
	FIELD_IN(struct ipc_object, id, 0, INT32_MAX),
	FIELD(struct ipc_object, uid),
	FIELD(struct ipc_object, cuid),
	FIELD(struct ipc_object, gid),
	FIELD(struct ipc_object, cgid),
	FIELD_BITS(struct ipc_object, mode, ALLPERMS),
	FIELD(struct ipc_object, ctime),
	{ 0 },
};

void ipc_save_head(struct saver *s, const struct ipc_object *o)
{
	save_ref(s, &namespace_object, o->table ? o->table->ns : NULL);
	save_fields(s, o, object_fields);
}

int ipc_load_head(struct loader *l, const struct ipc_kind *kind, void *block,
		  struct ipc_object **ret)
{
	struct namespace *ns = load_optional(l, &namespace_object);
	struct ipc_object *o = *ret = block;

	if (!o)
		return -ENOMEM;
	ref_init(&o->ref);
	o->kind = kind;
	o->removed = !ns;
	load_fields(l, o, object_fields);
	TRY(load_require(l, !ns || ns->kind == NS_IPC, "it is in a namespace of another kind"));
	return ns ? TRY_AS(ipc_restore(ns, o), "restore System V object %d", o->id) : 0;
}

static int set_save(struct saver *s, void *object)
{
	const struct sem_set *set = sem_set_of(object);

	save_uint(s, set->count);
	ipc_save_head(s, object);
	save_int(s, set->otime);
	for (size_t i = 0; i < set->count; i++) {
		save_uint(s, set->sems[i].value);
		save_pid(s, set->sems[i].last);
	}
	return 0;
}

static int set_create(struct loader *l, void **ret)
{
	SCOPED(ipc_object) struct ipc_object *o = NULL;
	size_t count = load_count(l, SEM_MAX_PER_SET);

	TRY(load_require(l, count, "a set is empty"));
	TRY(sem_kind.create(NULL, count, 0, &o));
	TRY(ipc_load_head(l, &sem_kind, o, &o));
	struct sem_set *set = sem_set_of(o);

	set->otime = load_int(l, INT64_MIN, INT64_MAX);
	for (size_t i = 0; i < count; i++) {
		set->sems[i].value = (uint16_t)load_uint(l, SEM_MAX_VALUE);
		set->sems[i].last = pid_get(load_pid(l));
	}
	*ret = MOVE(o);
	return 0;
}

OBJECT_TYPE(sem_set_object) = { "semaphores", &ipc_base_object, set_save, set_create };

static int undos_save(struct saver *s, void *object)
{
	const struct sem_undo_list *list = object;
	const struct sem_undo *undo;

	save_body(s);
	LIST_FOREACH(undo, &list->undos, in_list) {
		save_ref(s, &sem_set_object, &undo->set->object);
		for (size_t i = 0; i < undo->set->count; i++)
			save_int(s, undo->adjustments[i]);
	}
	save_ref(s, &sem_set_object, NULL);
	return 0;
}

static int undos_create(struct loader *l, void **ret)
{
	struct sem_undo_list *list = *ret = NEW(struct sem_undo_list);

	if (!list)
		return -ENOMEM;
	ref_init(&list->ref);
	return 0;
}

static int undos_fill(struct loader *l, void *list)
{
	for (struct ipc_object *o; (o = load_optional(l, &sem_set_object));) {
		struct sem_undo *undo;

		TRY(load_require(l, !o->removed, "a set is gone"));
		TRY(sem_undo_find(list, sem_set_of(o), &undo));
		for (size_t i = 0; i < undo->set->count; i++)
			undo->adjustments[i] = (int16_t)load_int(l, INT16_MIN, INT16_MAX);
	}
	return 0;
}

static void undos_hold(void *list)
{
	ref_get(&((struct sem_undo_list *)list)->ref);
}

static void undos_release(void *list)
{
	sem_undo_put(list, NULL);
}

OBJECT_TYPE(sem_undo_object) = { .name = "semaphore_undos",
				 .save = undos_save,
				 .create = undos_create,
				 .fill = undos_fill,
				 .get = undos_hold,
				 .put = undos_release };

static const struct field queue_fields[] = {
	FIELD(struct msg_queue, max_bytes),
	FIELD(struct msg_queue, stime),
	FIELD(struct msg_queue, rtime),
	{ 0 },
};

static int queue_save(struct saver *s, void *object)
{
	const struct msg_queue *q = msg_queue_of(object);
	const struct msg *m;

	ipc_save_head(s, object);
	save_fields(s, q, queue_fields);
	save_pid(s, q->last_sender);
	save_pid(s, q->last_receiver);
	TAILQ_FOREACH(m, &q->messages, link) {
		save_int(s, m->type);
		save_bytes(s, m->text, m->size);
	}
	save_int(s, 0);
	return 0;
}

static int load_messages(struct loader *l, struct msg_queue *q)
{
	for (int64_t type; (type = load_int(l, 0, INT64_MAX));) {
		struct reader text = load_bytes(l, MSG_MAX_SIZE);
		struct msg *m = heap_alloc(sizeof(*m) + text.left);

		if (!m)
			return -ENOMEM;
		*m = (struct msg){ .size = text.left, .type = type };
		TAILQ_INSERT_TAIL(&q->messages, m, link);
		q->count++;
		q->bytes += m->size;
		TRY(reader_copy(&text, m->text, m->size));
	}
	return 0;
}

static int queue_create(struct loader *l, void **ret)
{
	SCOPED(ipc_object) struct ipc_object *o = NULL;

	TRY(msg_kind.create(NULL, 0, 0, &o));
	TRY(ipc_load_head(l, &msg_kind, o, &o));
	struct msg_queue *q = msg_queue_of(o);

	load_fields(l, q, queue_fields);
	q->last_sender = pid_get(load_pid(l));
	q->last_receiver = pid_get(load_pid(l));
	TRY(load_messages(l, q));
	*ret = MOVE(o);
	return 0;
}

OBJECT_TYPE(msg_queue_object) = { "message_queue", &ipc_base_object, queue_save, queue_create };

#include "sentry/kernel/ns_parts.h"

#include "sentry/kernel/container.h"
#include "sentry/kernel/ipc/ipc_snapshot.h"
#include "sentry/kernel/ipc/msg.h"
#include "sentry/kernel/ipc/sem.h"
#include "sentry/kernel/pid.h"
#include "sentry/kernel/shm.h"
#include "sentry/net/objects.h"

void save_pid(struct saver *s, const struct pid *pid)
{
	bool ours = pid && pid_ns_contains(saver_container(s)->pid_ns, pid_ns_of(pid));

	save_ref(s, &pid_object, ours ? pid : NULL);
}

struct pid *load_pid(struct loader *l)
{
	return load_optional(l, &pid_object);
}

struct users *loader_users(const struct loader *l)
{
	return &loader_container(l)->users;
}

static const struct {
	const struct ipc_kind *kind;
	const struct object_type *type;
} tables[] = {
	{ &sem_kind, &sem_set_object },
	{ &msg_kind, &msg_queue_object },
	{ &shm_kind, &shm_segment_object },
};

static const struct field table_fields[] = {
	FIELD_IN(struct ipc_table, next_index, 0, INT16_MAX + 1),
	FIELD(struct ipc_table, sequence),
	{ 0 },
};

static int tables_save(struct saver *s, void *ns)
{
	save_ref(s, &namespace_object, ns);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		struct ipc_table *table = ipc_table_of(ns, tables[i].kind);

		save_uint(s, table != NULL);
		if (table)
			save_fields(s, table, table_fields);
		for (struct ipc_object *o = NULL; (o = ipc_next(table, o));)
			save_also(s, tables[i].type, o);
	}
	return 0;
}

static int tables_create(struct loader *l, void **ret)
{
	struct namespace *ns = load_ref(l, &namespace_object);

	TRY(load_require(l, ns && ns->kind == NS_IPC, "it is in a namespace of another kind"));
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		if (!load_bool(l))
			continue;
		struct ipc_table *table = ipc_table_for(ns, tables[i].kind);

		if (!table)
			return -ENOMEM;
		load_fields(l, table, table_fields);
	}
	*ret = ns;
	return 0;
}

OBJECT_TYPE(ipc_tables_object) = { .name = "ipc_tables",
				   .save = tables_save,
				   .create = tables_create };

int ns_parts_save(struct saver *s, struct namespace *ns)
{
	if (ns->kind == NS_IPC)
		save_also(s, &ipc_tables_object, ns);
	if (ns->parts[NS_PART_MQUEUE])
		save_also(s, &mqueue_part_object, ns);
	if (ns->parts[NS_PART_NET])
		save_also(s, &network_object,
			  CONTAINER_OF(ns->parts[NS_PART_NET], struct network, part));
	return 0;
}

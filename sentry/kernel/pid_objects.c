/* Pids, sessions and namespaces, in a snapshot. */
#include "sentry/kernel/ns_parts.h"
#include "sentry/kernel/objects_private.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"
#include "sentry/vfs/cred_object.h"
#include "sentry/vfs/objects.h"

OBJECT_REFERENCES(namespace)
OBJECT_REFERENCES(ns_set)
OBJECT_REFERENCES(pid)

static int save_pid_ns(struct saver *s, void *object)
{
	const struct pid_ns *ns = object;

	if (!ns->parent && ns != saver_container(s)->pid_ns)
		return save_refuse(s, "another container's pid namespace");
	save_ref(s, &pid_ns_object, ns->parent);
	save_uint(s, (uint64_t)ns->last);
	if (!ns->parent)
		return 0;
	save_ref(s, &user_ns_object, ns->ns.owner);
	save_uint(s, ns->ns.inode);
	save_uint(s, ns->closed);
	return 0;
}

static int create_pid_ns(struct loader *l, void **ret)
{
	struct pid_ns *parent = load_optional(l, &pid_ns_object), *ns;
	pid_t last = (pid_t)load_uint(l, PID_MAX - 1);
	struct user_ns *owner = parent ? load_ref(l, &user_ns_object) : NULL;

	TRY(load_status(l));
	if (parent) {
		TRY(pid_ns_create(parent, owner, &ns));
		ns->ns.inode = load_namespace_ino(l);
		ns->closed = load_bool(l);
	} else {
		ns = pid_ns_get(loader_container(l)->pid_ns);
	}
	ns->last = last;
	*ret = ns;
	return 0;
}

OBJECT_TYPE(pid_ns_object) = {
	"pid_ns",
	.save = save_pid_ns,
	.create = create_pid_ns,
	.get = namespace_hold,
	.put = namespace_release,
};

static int save_pid_record(struct saver *s, void *object)
{
	const struct pid *pid = object;

	if (pid->task && pid->task->container != saver_container(s))
		return save_refuse(s, "a reference to another container's process");
	save_ref(s, &pid_ns_object, pid_ns_of(pid));
	for (unsigned level = 0; level <= pid->level; level++)
		save_int(s, pid->numbers[level].nr);
	save_uint(s, pid->serial);
	save_int(s, pid->exit_status);
	return 0;
}

static int create_pid(struct loader *l, void **ret)
{
	struct pid_ns *ns = load_ref(l, &pid_ns_object);
	pid_t numbers[PID_NS_MAX_LEVEL + 1];
	struct pid *pid;

	for (unsigned level = 0; ns && level <= ns->level; level++)
		numbers[level] = (pid_t)load_int(l, 1, PID_MAX - 1);
	uint64_t serial = load_uint(l, INT64_MAX);

	TRY(load_status(l));
	TRY(pid_recreate(ns, numbers, serial, &pid));
	pid->exit_status = (int)load_int(l, 0, UINT16_MAX);
	*ret = pid;
	return 0;
}

OBJECT_TYPE(pid_object) = {
	"pid", .save = save_pid_record, .create = create_pid, .get = pid_hold, .put = pid_release,
};

int load_claim_pid(struct loader *l, struct pid *pid)
{
	TRY(load_status(l));
	return load_require(l, pid->task || pid->group || pid->session || pid_enter(pid) == 0,
			    "a pid is taken");
}

static int save_session(struct saver *s, void *object)
{
	const struct session *session = object;

	save_ref(s, &pid_object, session->pid);
	save_ref(s, &pid_object, session->hung_up_foreground);
	return 0;
}

static int create_session(struct loader *l, void **ret)
{
	struct pid *pid = load_ref(l, &pid_object), *hung_up = load_optional(l, &pid_object);
	SCOPED(heap) struct session *session = NEW(struct session);

	TRY(load_require(l, pid && !pid->session, "its pid has a session already"));
	TRY(session ? load_claim_pid(l, pid) : -ENOMEM);
	*session = (struct session){ pid_get(pid), 1, .hung_up_foreground = pid_get(hung_up) };
	*ret = pid->session = MOVE(session);
	return 0;
}

OBJECT_REFERENCES(session)
OBJECT_TYPE(session_object) = {
	"session",           .save = save_session,   .create = create_session,
	.get = session_hold, .put = session_release,
};

int load_enter_group(struct loader *l, struct process *p, struct pid *pid, struct session *session)
{
	TRY(load_status(l));
	TRY(load_require(l, !pid->group || pid->group->session == session,
			 "its group is in two sessions"));
	if (!pid->group) {
		SCOPED(heap) struct pgroup *group = NEW(struct pgroup);

		TRY(group ? load_claim_pid(l, pid) : -ENOMEM);
		*group = (struct pgroup){ pid_get(pid), session_get(session) };
		pid->group = MOVE(group);
	}
	pgroup_enter(p, pid->group);
	return 0;
}

static void load_name(struct loader *l, char name[UTS_NAME_SIZE], bool wanted)
{
	const char *saved = load_string(l, UTS_NAME_SIZE - 1);

	if (wanted)
		memcpy(memset(name, 0, UTS_NAME_SIZE), saved, strlen(saved));
}

static int save_namespace(struct saver *s, void *object)
{
	struct namespace *ns = object;
	const struct uts_ns *uts = object;
	bool own = ns == *ns_set_slot(saver_container(s)->ns, ns->kind);

	save_uint(s, ns->kind);
	save_ref(s, &user_ns_object, own ? NULL : ns->owner);
	if (!own)
		save_uint(s, ns->inode);
	save_body(s);
	if (ns->kind == NS_UTS) {
		save_uint(s, uts->renamed);
		save_string(s, uts->hostname);
		save_string(s, uts->domainname);
	}
	return ns_parts_save(s, ns);
}

static int create_namespace(struct loader *l, void **ret)
{
	enum ns_kind kind = load_uint(l, NS_KINDS - 1);
	struct user_ns *owner = load_optional(l, &user_ns_object);
	struct ns_set fresh = { 0 };

	TRY(load_require(l, kind > NS_PID, "its kind is wrong"));
	if (!owner) {
		*ret = namespace_get(*ns_set_slot(loader_container(l)->ns, kind));
		return 0;
	}
	TRY(ns_set_renew(&fresh, kind, owner));
	*ret = *ns_set_slot(&fresh, kind);
	(*ns_set_slot(&fresh, kind))->inode = load_namespace_ino(l);
	return 0;
}

/* The container keeps the restorer's names, unless the guest chose others and still may. */
static int fill_namespace(struct loader *l, void *object)
{
	struct uts_ns *uts = object;

	if (((struct namespace *)object)->kind != NS_UTS)
		return 0;
	uts->renamed = load_bool(l) && cred_capable(loader_cred(l), CAP_SYS_ADMIN);
	bool wanted = uts->renamed || uts != loader_container(l)->ns->uts;

	load_name(l, uts->hostname, wanted);
	load_name(l, uts->domainname, wanted);
	return 0;
}

OBJECT_TYPE(namespace_object) = {
	"namespace",
	.save = save_namespace,
	.create = create_namespace,
	.fill = fill_namespace,
	.get = namespace_hold,
	.put = namespace_release,
};

static int save_ns_set(struct saver *s, void *object)
{
	struct ns_set *set = object;

	save_ref(s, &mount_ns_object, set->mount);
	save_ref(s, &pid_ns_object, set->pid_for_children);
	for (enum ns_kind kind = NS_UTS; kind < NS_KINDS; kind++)
		save_ref(s, &namespace_object, *ns_set_slot(set, kind));
	return 0;
}

static int create_ns_set(struct loader *l, void **ret)
{
	struct ns_set set = { .mount = load_ref(l, &mount_ns_object) };

	set.pid_for_children = load_ref(l, &pid_ns_object);
	for (enum ns_kind kind = NS_UTS; kind < NS_KINDS; kind++) {
		struct namespace *ns = load_ref(l, &namespace_object);

		TRY(load_require(l, ns && ns->kind == kind, "a namespace is of another kind"));
		*ns_set_slot(&set, kind) = ns;
	}
	TRY(load_require(l, !set.mount->anonymous, "its mounts are attached nowhere"));
	*ret = ns_set_copy(&set);
	return *ret ? 0 : -ENOMEM;
}

OBJECT_TYPE(ns_set_object) = {
	"ns_set",           .save = save_ns_set,   .create = create_ns_set,
	.get = ns_set_hold, .put = ns_set_release,
};

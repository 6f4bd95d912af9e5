#include "sentry/kernel/namespace.h"

#include "sentry/kernel/task.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/context.h"

void namespace_init(struct namespace *ns, enum ns_kind kind, struct user_ns *owner)
{
	ref_init(&ns->ref);
	ns->kind = kind;
	ns->inode = namespace_next_ino();
	ns->owner = user_ns_get(owner);
}

struct namespace *namespace_get(struct namespace *ns)
{
	ref_get(&ns->ref);
	return ns;
}

void namespace_put(struct namespace *ns)
{
	while (ns && ref_put(&ns->ref)) {
		struct pid_ns *parent = ns->kind == NS_PID ? ((struct pid_ns *)ns)->parent : NULL;

		for (size_t i = 0; i < NS_PARTS; i++)
			if (ns->parts[i])
				ns->parts[i]->destroy(ns->parts[i]);
		user_ns_put(ns->owner);
		heap_free(ns);
		ns = parent ? &parent->ns : NULL;
	}
}

struct ns_set *ns_set_get(struct ns_set *set)
{
	ref_get(&set->ref);
	return set;
}

struct namespace **ns_set_slot(struct ns_set *set, enum ns_kind kind)
{
	struct namespace **slots[NS_KINDS] = {
		[NS_PID] = (struct namespace **)&set->pid_for_children,
		[NS_UTS] = (struct namespace **)&set->uts,
		[NS_IPC] = &set->ipc,
		[NS_NET] = &set->net,
		[NS_CGROUP] = &set->cgroup,
		[NS_TIME] = &set->time,
	};

	return slots[kind];
}

void ns_set_put(struct ns_set *set)
{
	if (!ref_put(&set->ref))
		return;
	for (enum ns_kind kind = NS_PID; kind < NS_KINDS; kind++)
		namespace_put(*ns_set_slot(set, kind));
	mount_ns_put(set->mount);
	heap_free(set);
}

struct ns_set *ns_set_copy(const struct ns_set *from)
{
	struct ns_set *set = heap_copy(from, sizeof(*from));

	if (!set)
		return NULL;
	ref_init(&set->ref);
	mount_ns_get(set->mount);
	for (enum ns_kind kind = NS_PID; kind < NS_KINDS; kind++)
		if (*ns_set_slot(set, kind))
			namespace_get(*ns_set_slot(set, kind));
	return set;
}

/* A UTS namespace starts with the names of the one that it replaces; the others start empty. */
static int create_after(struct namespace *old, enum ns_kind kind, struct user_ns *owner,
			struct namespace **ret)
{
	struct namespace *ns;

	if (kind == NS_PID)
		return pid_ns_create((struct pid_ns *)old, owner, (struct pid_ns **)ret);
	ns = heap_alloc(kind == NS_UTS ? sizeof(struct uts_ns) : sizeof(*ns));
	if (!ns)
		return -ENOMEM;
	if (kind == NS_UTS && old)
		*(struct uts_ns *)ns = *(struct uts_ns *)old;
	namespace_init(ns, kind, owner);
	*ret = ns;
	return 0;
}

int ns_set_renew(struct ns_set *set, enum ns_kind kind, struct user_ns *owner)
{
	struct namespace **slot = ns_set_slot(set, kind);
	struct namespace *old = *slot;

	TRY(create_after(old, kind, owner, slot));
	namespace_put(old);
	return 0;
}

int ns_set_create(struct user_ns *owner, struct mount_ns *mount, struct ns_set **ret)
{
	SCOPED(ns_set) struct ns_set *set = ns_set_copy(&(struct ns_set){ .mount = mount });

	if (!set)
		return -ENOMEM;
	for (enum ns_kind kind = NS_PID; kind < NS_KINDS; kind++)
		TRY(ns_set_renew(set, kind, owner));
	*ret = MOVE(set);
	return 0;
}

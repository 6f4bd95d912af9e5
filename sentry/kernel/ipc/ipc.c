#include "sentry/kernel/ipc/ipc.h"

#include <sys/stat.h>
#include <time.h>

#include "sentry/kernel/ipc/ipc_snapshot.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"

enum {
	INDEX_BITS = 15,
	INDEX_MASK = (1 << INDEX_BITS) - 1,
	MIN_CYCLE = 64, /* indexes are handed out in turn, among at least this many */
	GROUP_SHIFT = 3,
	OWNER_SHIFT = 6,
};

static int index_of(const struct ipc_object *o)
{
	return o->id & INDEX_MASK;
}

static int compare_indexes(const struct ipc_object *a, const struct ipc_object *b)
{
	return COMPARE(index_of(a), index_of(b));
}

static int compare_keys(const struct ipc_object *a, const struct ipc_object *b)
{
	return COMPARE(a->key, b->key);
}

RB_DEFINE(ipc_indexes, ipc_object, by_index, compare_indexes)
RB_DEFINE(ipc_keys, ipc_object, by_key, compare_keys)

int64_t ipc_now(void)
{
	int64_t now = 0;

	clock_read(CLOCK_REALTIME_COARSE, &now); /* the clock of time(2) */
	return now / NS_PER_SEC;
}

struct ipc_object *ipc_object_get(struct ipc_object *o)
{
	ref_get(&o->ref);
	return o;
}

void ipc_object_put(struct ipc_object *o)
{
	if (!ref_put(&o->ref))
		return;
	if (o->kind->destroy)
		o->kind->destroy(o);
	heap_free(o);
}

void ipc_forget_key(struct ipc_object *o)
{
	if (o->key != IPC_PRIVATE && o->table)
		RB_REMOVE(ipc_keys, &o->table->by_key, o);
	o->key = IPC_PRIVATE;
}

void ipc_remove(struct ipc_object *o)
{
	if (o->removed)
		return;
	o->removed = true;
	if (o->kind->remove)
		o->kind->remove(o);
	ipc_forget_key(o);
	RB_REMOVE(ipc_indexes, &o->table->by_index, o);
	o->table->count--;
	o->table = NULL;
	ipc_object_put(o);
}

static void table_destroy(struct ns_part *part)
{
	struct ipc_table *table = CONTAINER_OF(part, struct ipc_table, part);

	while (!RB_EMPTY(&table->by_index))
		ipc_remove(RB_ROOT(&table->by_index));
	heap_free(table);
}

struct ipc_table *ipc_table_of(const struct namespace *ns, const struct ipc_kind *kind)
{
	struct ns_part *part = ns->parts[kind->part];

	return part ? CONTAINER_OF(part, struct ipc_table, part) : NULL;
}

struct ipc_table *ipc_table_for(struct namespace *ns, const struct ipc_kind *kind)
{
	struct ipc_table *table = ipc_table_of(ns, kind);

	if (!table && (table = NEW(struct ipc_table))) {
		table->part.destroy = table_destroy;
		table->ns = ns;
		ns->parts[kind->part] = &table->part;
	}
	return table;
}

struct ipc_object *ipc_next(struct ipc_table *table, struct ipc_object *after)
{
	struct ipc_object first = { .id = after ? index_of(after) + 1 : 0 };

	return table && first.id <= INDEX_MASK ? RB_NFIND(ipc_indexes, &table->by_index, &first)
					       : NULL;
}

int ipc_highest_index(struct ipc_table *table)
{
	return table && table->count ? index_of(RB_MAX(ipc_indexes, &table->by_index)) : 0;
}

static struct ipc_object *at_index(struct ipc_table *table, int index)
{
	return table ? RB_FIND(ipc_indexes, &table->by_index, &(struct ipc_object){ .id = index })
		     : NULL;
}

static struct ipc_object *with_key(struct ipc_table *table, int32_t key)
{
	return RB_FIND(ipc_keys, &table->by_key, &(struct ipc_object){ .key = key });
}

int ipc_find(struct task *t, const struct ipc_kind *kind, int id, struct ipc_object **ret)
{
	struct ipc_object *o = at_index(ipc_table_of(t->ns->ipc, kind), id);

	if (!o || o->id != id)
		return -EINVAL;
	*ret = ipc_object_get(o);
	return 0;
}

static bool is_owner(const struct cred *cred, const struct ipc_object *o)
{
	return cred->euid == o->uid || cred->euid == o->cuid;
}

int ipc_check_access(struct task *t, const struct ipc_object *o, unsigned access)
{
	const struct cred *cred = t->cred;
	unsigned granted = o->mode;

	if (is_owner(cred, o))
		granted >>= OWNER_SHIFT;
	else if (cred_in_group(cred, o->gid) || cred_in_group(cred, o->cgid))
		granted >>= GROUP_SHIFT;
	if (!(access & ~granted & S_IRWXO))
		return 0;
	return cred_ns_capable(cred, t->ns->ipc->owner, CAP_IPC_OWNER) ? 0 : -EACCES;
}

int ipc_find_for_stat(struct task *t, const struct ipc_kind *kind, int id, int command, bool any,
		      struct ipc_object **ret)
{
	struct ipc_object *o = at_index(ipc_table_of(t->ns->ipc, kind), id);

	if (!o || (command == IPC_STAT ? o->id != id : id < 0))
		return -EINVAL;
	TRY(any ? 0 : ipc_check_access(t, o, IPC_MAY_READ));
	*ret = ipc_object_get(o);
	return 0;
}

int ipc_check_owner(struct task *t, const struct ipc_object *o)
{
	return is_owner(t->cred, o) || cred_ns_capable(t->cred, t->ns->ipc->owner, CAP_SYS_ADMIN)
		       ? 0
		       : -EPERM;
}

struct abi_ipc_perm ipc_perm_of(const struct cred *viewer, const struct ipc_object *o)
{
	return (struct abi_ipc_perm){
		.key = o->key,
		.uid = uid_to_guest(viewer->user_ns, o->uid),
		.gid = gid_to_guest(viewer->user_ns, o->gid),
		.cuid = uid_to_guest(viewer->user_ns, o->cuid),
		.cgid = gid_to_guest(viewer->user_ns, o->cgid),
		.mode = o->mode,
		.seq = (uint16_t)(o->id >> INDEX_BITS),
	};
}

int ipc_set_perm(struct task *t, struct ipc_object *o, const struct abi_ipc_perm *perm)
{
	uid_t uid = uid_from_guest(t->cred->user_ns, perm->uid);
	gid_t gid = gid_from_guest(t->cred->user_ns, perm->gid);

	if (uid == ID_INVALID || gid == ID_INVALID)
		return -EINVAL;
	o->uid = uid;
	o->gid = gid;
	o->mode = (o->mode & ~(uint32_t)ACCESSPERMS) | (perm->mode & ACCESSPERMS);
	o->ctime = ipc_now();
	return 0;
}

/* The sequence number moves on each time round, so that a stale id names nothing. */
static int next_id(struct ipc_table *table)
{
	int cycle = MIN(MAX((int)table->count * 3 / 2, MIN_CYCLE), INDEX_MASK + 1);

	for (;; table->next_index++) {
		if (table->next_index >= cycle) {
			table->next_index = 0;
			table->sequence++;
		}
		if (!at_index(table, table->next_index))
			return table->sequence << INDEX_BITS | table->next_index++;
	}
}

static void enter(struct ipc_table *table, struct ipc_object *o)
{
	o->table = table;
	RB_INSERT(ipc_indexes, &table->by_index, ipc_object_get(o));
	if (o->key != IPC_PRIVATE)
		RB_INSERT(ipc_keys, &table->by_key, o);
	table->count++;
}

int ipc_restore(struct namespace *ns, struct ipc_object *o)
{
	struct ipc_table *table = ipc_table_for(ns, o->kind);

	if (!table || table->count >= o->kind->max_count)
		return -ENOSPC;
	if (at_index(table, o->id) || with_key(table, o->key))
		return -EEXIST;
	enter(table, o);
	return 0;
}

static int insert(const struct cred *cred, struct ipc_table *table, struct ipc_object *o)
{
	o->id = next_id(table);
	o->uid = o->cuid = cred->euid;
	o->gid = o->cgid = cred->egid;
	o->ctime = ipc_now();
	enter(table, o);
	return o->id;
}

static int get_existing(struct task *t, const struct ipc_object *o, uint64_t size, int flags)
{
	if ((flags & IPC_CREAT) && (flags & IPC_EXCL))
		return -EEXIST;
	if (o->kind->holds && !o->kind->holds(o, size))
		return -EINVAL;
	TRY(ipc_check_access(t, o, flags | flags >> GROUP_SHIFT | flags >> OWNER_SHIFT));
	return o->id;
}

int ipc_get(struct task *t, const struct ipc_kind *kind, int32_t key, uint64_t size, int flags)
{
	struct ipc_table *table = ipc_table_for(t->ns->ipc, kind);
	SCOPED(ipc_object) struct ipc_object *made = NULL;

	if (!table)
		return -ENOMEM;
	if (!with_key(table, key)) {
		if (key != IPC_PRIVATE && !(flags & IPC_CREAT))
			return -ENOENT;
		TRY(kind->create(t, size, flags, &made));
		ref_init(&made->ref);
		made->kind = kind;
		made->key = key;
		made->mode |= flags & ACCESSPERMS;
	}
	/* Another task may have taken the key while `create` yielded. */
	const struct ipc_object *existing = with_key(table, key);

	if (existing)
		return get_existing(t, existing, size, flags);
	return table->count < kind->max_count ? insert(t->cred, table, made) : -ENOSPC;
}

/*
 * What the three kinds of System V object share: keys, ids, owners and permissions, in one table
 * for each kind and IPC namespace. An id is an index and a sequence number, as on Linux.
 *
 * Nothing here yields but a kind's `create`. Across a yield, hold a reference and then look at
 * `removed`.
 */
#pragma once

#include "lib/writer.h"
#include "sentry/abi/ipc.h"
#include "sentry/kernel/namespace.h"
#include "sentry/sync/wait.h"

struct cred;
struct task;

/* As the bits of one class in a mode. */
enum ipc_access {
	IPC_MAY_EXEC = 1,
	IPC_MAY_WRITE = 2,
	IPC_MAY_READ = 4,
};

/* The first member of a block from heap_alloc(). */
struct ipc_object {
	struct ref ref; /* the table holds one */
	const struct ipc_kind *kind;
	struct ipc_table *table; /* NULL once removed */
	RB_ENTRY(ipc_object) by_index, by_key;
	int32_t key, id;
	uid_t uid, cuid;
	gid_t gid, cgid;
	uint32_t mode; /* a kind may use the bits above 0777 */
	int64_t ctime; /* seconds */
	bool removed;
};

struct ipc_kind {
	enum ns_part_id part;
	unsigned max_count;
	/* A zeroed object, with what is the kind's own filled in. `size` is that of ipc_get(). */
	int (*create)(struct task *t, uint64_t size, int flags, struct ipc_object **ret);
	/* Optional: whether an existing object will do for `size`. If not, -EINVAL. */
	bool (*holds)(const struct ipc_object *o, uint64_t size);
	/* Optional: it is leaving the table, by IPC_RMID or with its namespace. */
	void (*remove)(struct ipc_object *o);
	/* Optional: the last reference is gone. The block is freed afterwards. */
	void (*destroy)(struct ipc_object *o);
};

struct ipc_table {
	struct ns_part part;
	struct namespace *ns; /* the one that holds it */
	RB_HEAD(ipc_indexes, ipc_object) by_index;
	RB_HEAD(ipc_keys, ipc_object) by_key;
	unsigned count;
	int next_index;
	uint16_t sequence;
};

/* semget(), msgget() and shmget(): the id. */
MUST_USE int ipc_get(struct task *t, const struct ipc_kind *kind, int32_t key, uint64_t size,
		     int flags);

/* Gives a reference, or -EINVAL. */
MUST_USE int ipc_find(struct task *t, const struct ipc_kind *kind, int id, struct ipc_object **ret);

/* The same, if the task may read it or `any` will do. All commands but IPC_STAT take an index. */
MUST_USE int ipc_find_for_stat(struct task *t, const struct ipc_kind *kind, int id, int command,
			       bool any, struct ipc_object **ret);

struct ipc_object *ipc_object_get(struct ipc_object *o);
void ipc_object_put(struct ipc_object *o);
DEFINE_DROP(ipc_object, ipc_object_put)

/* -EACCES unless the task has these IPC_MAY_ bits. */
MUST_USE int ipc_check_access(struct task *t, const struct ipc_object *o, unsigned access);

/* -EPERM unless the task may use IPC_SET and IPC_RMID. */
MUST_USE int ipc_check_owner(struct task *t, const struct ipc_object *o);

/* IPC_STAT's and IPC_SET's common part. The caller has made the check. */
struct abi_ipc_perm ipc_perm_of(const struct cred *viewer, const struct ipc_object *o);
MUST_USE int ipc_set_perm(struct task *t, struct ipc_object *o, const struct abi_ipc_perm *perm);

/* Makes the key free for another object; this one becomes IPC_PRIVATE. */
void ipc_forget_key(struct ipc_object *o);

/* Takes it out of its table, and drops the table's reference. */
void ipc_remove(struct ipc_object *o);

/* Borrowed; NULL while the namespace has never had an object of the kind. */
struct ipc_table *ipc_table_of(const struct namespace *ns, const struct ipc_kind *kind);

/* Both take a NULL table. Objects are borrowed, by index; `after` is NULL at first, and may have
 * been removed. */
struct ipc_object *ipc_next(struct ipc_table *table, struct ipc_object *after);
int ipc_highest_index(struct ipc_table *table); /* what IPC_INFO returns */

/* The present, as the objects' times count it. */
int64_t ipc_now(void);

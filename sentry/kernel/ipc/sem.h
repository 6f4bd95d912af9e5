/*
 * System V semaphores. As on Linux, whoever changes a value carries out the waiting operations that
 * it allows, so none misses a value that held only for a moment.
 */
#pragma once

#include "sentry/kernel/ipc/ipc.h"

struct pid;

enum {
	SEM_MAX_SETS = 32000,
	SEM_MAX_PER_SET = 32000,
	SEM_MAX_OPERATIONS = 500,
	SEM_MAX_VALUE = 32767,
};

struct sem_set {
	struct ipc_object object;
	int64_t otime;
	TAILQ_HEAD(, sem_wait) waits;
	LIST_HEAD(, sem_undo) undos;
	size_t count;
	struct semaphore {
		uint16_t value;
		struct pid *last; /* the process that last operated on it */
	} sems[];
};

/* What tasks that share CLONE_SYSVSEM owe to each set when the last of them exits. */
struct sem_undo_list {
	struct ref ref;
	LIST_HEAD(, sem_undo) undos;
};

struct sem_undo {
	LIST_ENTRY(sem_undo) in_list, in_set;
	struct sem_set *set;
	int16_t adjustments[];
};

extern const struct ipc_kind sem_kind;

static inline struct sem_set *sem_set_of(struct ipc_object *o)
{
	return CONTAINER_OF(o, struct sem_set, object);
}

/* semtimedop(2). Yields. */
MUST_USE int sem_operate(struct task *t, int id, const struct abi_sembuf *ops, size_t count,
			 int64_t deadline);

/* SETVAL and SETALL, with values that are in range. */
void sem_set_values(struct task *t, struct sem_set *set, size_t first, const uint16_t *values,
		    size_t count);

/* How many tasks wait for this semaphore to become zero, or else to rise. */
int sem_count_waits(const struct sem_set *set, size_t index, bool for_zero);

/* For CLONE_SYSVSEM; a child starts with no adjustments otherwise. */
MUST_USE int sem_undo_share(struct task *parent, struct task *child);

/* When a task exits, or unshares CLONE_SYSVSEM or CLONE_NEWIPC. Does not yield. */
void sem_undo_exit(struct task *t);

/* Borrowed: what the list owes to a set, which is nothing at first. */
MUST_USE int sem_undo_find(struct sem_undo_list *list, struct sem_set *set, struct sem_undo **ret);

/* With the last reference, pays what is owed in the name of `pid`. */
void sem_undo_put(struct sem_undo_list *list, struct pid *pid);

/* /proc/sysvipc/sem, as `t` sees it. */
void sem_show(struct task *t, struct writer *out);

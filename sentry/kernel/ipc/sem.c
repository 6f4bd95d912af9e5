#include "sentry/kernel/ipc/sem.h"

#include <sys/sem.h>

#include "sentry/kernel/task.h"
#include "sentry/sync/heap.h"

/* What sem_wait.result holds until the operation is decided. */
enum {
	MUST_WAIT = 1
};

/* One call of semop(). */
struct sem_wait {
	TAILQ_ENTRY(sem_wait) link;
	const struct abi_sembuf *ops, *blocker;
	size_t count;
	struct sem_undo *undo;
	struct pid *pid;
	struct sleeper *sleeper;
	int result;
};

static int create_set(struct task *t, uint64_t count, int flags, struct ipc_object **ret)
{
	if (!count)
		return -EINVAL;
	struct sem_set *set = heap_alloc(sizeof(*set) + count * sizeof(*set->sems));

	if (!set)
		return -ENOMEM;
	TAILQ_INIT(&set->waits);
	set->count = count;
	*ret = &set->object;
	return 0;
}

static bool set_holds(const struct ipc_object *o, uint64_t count)
{
	return count <= CONTAINER_OF(o, struct sem_set, object)->count;
}

static void decide(struct sem_set *set, struct sem_wait *w, int result)
{
	TAILQ_REMOVE(&set->waits, w, link);
	w->result = result;
	sleeper_wake(w->sleeper);
}

static void undo_free(struct sem_undo *undo)
{
	LIST_REMOVE(undo, in_list);
	LIST_REMOVE(undo, in_set);
	heap_free(undo);
}

static void remove_set(struct ipc_object *o)
{
	struct sem_set *set = sem_set_of(o);

	while (!TAILQ_EMPTY(&set->waits))
		decide(set, TAILQ_FIRST(&set->waits), -EIDRM);
	while (!LIST_EMPTY(&set->undos))
		undo_free(LIST_FIRST(&set->undos));
}

static void destroy_set(struct ipc_object *o)
{
	struct sem_set *set = sem_set_of(o);

	for (size_t i = 0; i < set->count; i++)
		pid_put(set->sems[i].last);
}

const struct ipc_kind sem_kind = {
	NS_PART_SEM, SEM_MAX_SETS, create_set, set_holds, remove_set, destroy_set,
};

static void note_user(struct semaphore *sem, struct pid *pid)
{
	pid_put(sem->last);
	sem->last = pid_get(pid);
}

static int check_step(const struct sem_set *set, const struct sem_wait *w,
		      const struct abi_sembuf *op)
{
	int value = set->sems[op->num].value;

	if (op->op ? value + op->op < 0 : value != 0)
		return op->flags & IPC_NOWAIT ? -EAGAIN : MUST_WAIT;
	int owed = op->flags & SEM_UNDO ? w->undo->adjustments[op->num] - op->op : 0;

	return value + op->op > SEM_MAX_VALUE || owed < INT16_MIN || owed > INT16_MAX ? -ERANGE : 0;
}

/* `sign` is 1, or -1 to take the step back. */
static void take_step(struct sem_set *set, struct sem_wait *w, const struct abi_sembuf *op,
		      int sign)
{
	uint16_t *value = &set->sems[op->num].value;

	*value = (uint16_t)(*value + sign * op->op);
	if (op->flags & SEM_UNDO)
		w->undo->adjustments[op->num] =
			(int16_t)(w->undo->adjustments[op->num] - sign * op->op);
}

/* All of the operations or none. */
static int attempt(struct sem_set *set, struct sem_wait *w)
{
	for (size_t i = 0; i < w->count; i++) {
		int result = check_step(set, w, &w->ops[i]);

		if (result) {
			w->blocker = &w->ops[i];
			while (i--)
				take_step(set, w, &w->ops[i], -1);
			return result;
		}
		take_step(set, w, &w->ops[i], 1);
	}
	for (size_t i = 0; i < w->count; i++)
		note_user(&set->sems[w->ops[i].num], w->pid);
	set->otime = ipc_now();
	return 0;
}

static bool alters(const struct sem_wait *w)
{
	for (size_t i = 0; i < w->count; i++) {
		if (w->ops[i].op)
			return true;
	}
	return false;
}

/* Those that only wait for zero are queued first, so they see each value before it changes. */
static void serve_waits(struct sem_set *set)
{
	for (struct sem_wait *w = TAILQ_FIRST(&set->waits), *next; w; w = next) {
		int result = attempt(set, w);

		next = TAILQ_NEXT(w, link);
		if (result == MUST_WAIT)
			continue;
		decide(set, w, result);
		if (result == 0 && alters(w))
			next = TAILQ_FIRST(&set->waits);
	}
}

static int wait_for_turn(struct sem_set *set, struct sem_wait *w, int64_t deadline)
{
	int error = 0;

	if (alters(w))
		TAILQ_INSERT_TAIL(&set->waits, w, link);
	else
		TAILQ_INSERT_HEAD(&set->waits, w, link);
	while (w->result == MUST_WAIT && !error)
		error = sleep_interruptible(deadline);
	if (w->result != MUST_WAIT)
		return w->result;
	TAILQ_REMOVE(&set->waits, w, link);
	return error == -ETIMEDOUT ? -EAGAIN : -ERESTARTNOHAND;
}

static int make_undo_list(struct task *t)
{
	if (t->sem_undo)
		return 0;
	t->sem_undo = NEW(struct sem_undo_list);
	if (!t->sem_undo)
		return -ENOMEM;
	ref_init(&t->sem_undo->ref);
	return 0;
}

int sem_undo_find(struct sem_undo_list *list, struct sem_set *set, struct sem_undo **ret)
{
	struct sem_undo *undo;

	LIST_FOREACH(undo, &list->undos, in_list) {
		if (undo->set == set) {
			*ret = undo;
			return 0;
		}
	}
	undo = heap_alloc(sizeof(*undo) + set->count * sizeof(*undo->adjustments));
	if (!undo)
		return -ENOMEM;
	undo->set = set;
	LIST_INSERT_HEAD(&list->undos, undo, in_list);
	LIST_INSERT_HEAD(&set->undos, undo, in_set);
	*ret = undo;
	return 0;
}

static int prepare(struct task *t, struct sem_set *set, struct sem_wait *w)
{
	bool undoes = false;

	for (size_t i = 0; i < w->count; i++) {
		if (w->ops[i].num >= set->count)
			return -EFBIG;
		undoes |= w->ops[i].flags & SEM_UNDO;
	}
	TRY(ipc_check_access(t, &set->object, alters(w) ? IPC_MAY_WRITE : IPC_MAY_READ));
	return undoes ? make_undo_list(t) ?: sem_undo_find(t->sem_undo, set, &w->undo) : 0;
}

int sem_operate(struct task *t, int id, const struct abi_sembuf *ops, size_t count,
		int64_t deadline)
{
	SCOPED(ipc_object) struct ipc_object *o = NULL;
	struct sem_wait w = {
		.ops = ops, .count = count, .pid = t->process->pid, .sleeper = t->sleeper
	};

	TRY(ipc_find(t, &sem_kind, id, &o));
	struct sem_set *set = sem_set_of(o);

	TRY(prepare(t, set, &w));
	w.result = TRY(attempt(set, &w));
	if (w.result == MUST_WAIT)
		return wait_for_turn(set, &w, deadline);
	serve_waits(set);
	return 0;
}

void sem_set_values(struct task *t, struct sem_set *set, size_t first, const uint16_t *values,
		    size_t count)
{
	struct sem_undo *undo;

	for (size_t i = 0; i < count; i++) {
		set->sems[first + i].value = values[i];
		note_user(&set->sems[first + i], t->process->pid);
	}
	LIST_FOREACH(undo, &set->undos, in_set)
		memset(undo->adjustments + first, 0, count * sizeof(*undo->adjustments));
	set->object.ctime = ipc_now();
	serve_waits(set);
}

int sem_count_waits(const struct sem_set *set, size_t index, bool for_zero)
{
	const struct sem_wait *w;
	int count = 0;

	TAILQ_FOREACH(w, &set->waits, link)
		count += w->blocker->num == index && (w->blocker->op == 0) == for_zero;
	return count;
}

int sem_undo_share(struct task *parent, struct task *child)
{
	TRY(make_undo_list(parent));
	ref_get(&parent->sem_undo->ref);
	child->sem_undo = parent->sem_undo;
	return 0;
}

static void apply_undo(struct sem_undo *undo, struct pid *pid)
{
	struct sem_set *set = undo->set;

	for (size_t i = 0; i < set->count; i++) {
		struct semaphore *sem = &set->sems[i];

		if (!undo->adjustments[i])
			continue;
		sem->value =
			(uint16_t)MIN(MAX(sem->value + undo->adjustments[i], 0), SEM_MAX_VALUE);
		note_user(sem, pid);
	}
	undo_free(undo);
	set->otime = ipc_now();
	serve_waits(set);
}

void sem_undo_put(struct sem_undo_list *list, struct pid *pid)
{
	if (!list || !ref_put(&list->ref))
		return;
	while (!LIST_EMPTY(&list->undos))
		apply_undo(LIST_FIRST(&list->undos), pid);
	heap_free(list);
}

void sem_undo_exit(struct task *t)
{
	sem_undo_put(MOVE(t->sem_undo), t->process->pid);
}

void sem_show(struct task *t, struct writer *out)
{
	struct ipc_table *table = ipc_table_of(t->ns->ipc, &sem_kind);

	writer_text(out, "       key      semid perms      nsems   uid   gid  cuid  cgid"
			 "      otime      ctime\n");
	for (struct ipc_object *o = NULL; (o = ipc_next(table, o));) {
		struct abi_ipc_perm perm = ipc_perm_of(t->cred, o);

		writer_printf(out, "%10d %10d  %4o %10zu %5u %5u %5u %5u %10ld %10ld\n", o->key,
			      o->id, o->mode, sem_set_of(o)->count, perm.uid, perm.gid, perm.cuid,
			      perm.cgid, sem_set_of(o)->otime, o->ctime);
	}
}

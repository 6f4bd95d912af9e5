#include "sentry/kernel/ipc/msg.h"

#include <sys/msg.h>

#include "sentry/kernel/task.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"

/* One call of msgrcv(). It is on its queue's list while `result` is -ENOMSG. */
struct msg_receiver {
	TAILQ_ENTRY(msg_receiver) link;
	struct task *task;
	int64_t type;
	size_t size;
	int flags;
	int result;
	struct msg *message;
};

static int create_queue(struct task *t, uint64_t size, int flags, struct ipc_object **ret)
{
	struct msg_queue *q = NEW(struct msg_queue);

	if (!q)
		return -ENOMEM;
	TAILQ_INIT(&q->messages);
	TAILQ_INIT(&q->receivers);
	q->max_bytes = MSG_QUEUE_BYTES;
	*ret = &q->object;
	return 0;
}

static void decide(struct msg_queue *q, struct msg_receiver *r, int result)
{
	TAILQ_REMOVE(&q->receivers, r, link);
	r->result = result;
	sleeper_wake(r->task->sleeper);
}

static void wake_all(struct msg_queue *q, int result)
{
	while (!TAILQ_EMPTY(&q->receivers))
		decide(q, TAILQ_FIRST(&q->receivers), result);
	waitq_wake(&q->room, ALL_EVENTS);
}

static void remove_queue(struct ipc_object *o)
{
	wake_all(msg_queue_of(o), -EIDRM);
}

static struct msg *dequeue(struct msg_queue *q, struct msg *m)
{
	TAILQ_REMOVE(&q->messages, m, link);
	q->count--;
	q->bytes -= m->size;
	waitq_wake(&q->room, ALL_EVENTS);
	return m;
}

static void destroy_queue(struct ipc_object *o)
{
	struct msg_queue *q = msg_queue_of(o);

	while (q->count)
		heap_free(dequeue(q, TAILQ_FIRST(&q->messages)));
	pid_put(q->last_sender);
	pid_put(q->last_receiver);
}

const struct ipc_kind msg_kind = {
	NS_PART_MSG, MSG_MAX_QUEUES, create_queue, NULL, remove_queue, destroy_queue,
};

static void note_use(struct pid **last, int64_t *when, const struct task *t)
{
	pid_put(*last);
	*last = pid_get(t->process->pid);
	*when = ipc_now();
}

static bool wants(const struct msg_receiver *r, const struct msg *m)
{
	if (r->type <= 0)
		return r->type == 0 || -m->type >= r->type;
	return (m->type == r->type) != !!(r->flags & MSG_EXCEPT);
}

static int accept_message(struct msg_queue *q, struct msg_receiver *r, struct msg *m)
{
	if (m->size > r->size && !(r->flags & MSG_NOERROR))
		return -E2BIG;
	r->message = m;
	note_use(&q->last_receiver, &q->rtime, r->task);
	return 0;
}

static void deliver(struct msg_queue *q, struct msg *m)
{
	struct msg_receiver *r, *next;

	TAILQ_FOREACH_SAFE(r, &q->receivers, link, next) {
		if (!wants(r, m))
			continue;
		decide(q, r, accept_message(q, r, m));
		if (r->message)
			return;
	}
	TAILQ_INSERT_TAIL(&q->messages, m, link);
	q->count++;
	q->bytes += m->size;
}

static int wait_for_room(struct task *t, struct msg_queue *q, size_t size, int flags)
{
	SCOPED(waiter) struct waiter w = { 0 };

	waiter_subscribe(&w, &q->room, ALL_EVENTS);
	for (;;) {
		TRY(ipc_check_access(t, &q->object, IPC_MAY_WRITE));
		if (q->bytes + size <= q->max_bytes && q->count < q->max_bytes)
			return 0;
		if (flags & IPC_NOWAIT)
			return -EAGAIN;
		int error = sleep_interruptible(FOREVER);

		if (q->object.removed)
			return -EIDRM;
		if (error)
			return -ERESTARTNOHAND;
	}
}

int msg_send(struct task *t, int id, struct msg **message, int flags)
{
	SCOPED(ipc_object) struct ipc_object *o = NULL;

	TRY(ipc_find(t, &msg_kind, id, &o));
	struct msg_queue *q = msg_queue_of(o);

	TRY(wait_for_room(t, q, (*message)->size, flags));
	note_use(&q->last_sender, &q->stime, t);
	deliver(q, MOVE(*message));
	return 0;
}

/* The first that is wanted; for a negative type, the first of the lowest type. */
static struct msg *choose(struct msg_queue *q, const struct msg_receiver *r)
{
	struct msg *m, *best = NULL;

	TAILQ_FOREACH(m, &q->messages, link) {
		if (wants(r, m) && (!best || m->type < best->type))
			best = m;
		if (best && r->type >= 0)
			break;
	}
	return best;
}

static int copy_message(struct msg_queue *q, struct msg_receiver *r)
{
	struct msg *m = r->type < 0 ? NULL : TAILQ_FIRST(&q->messages);

	for (int64_t skip = r->type; m && skip; skip--)
		m = TAILQ_NEXT(m, link);
	if (!m)
		return -ENOMSG;
	if (m->size > r->size)
		return r->flags & MSG_NOERROR ? -EINVAL : -E2BIG;
	r->message = heap_copy(m, sizeof(*m) + m->size);
	return r->message ? 0 : -ENOMEM;
}

static int wait_for_message(struct msg_queue *q, struct msg_receiver *r)
{
	int error = 0;

	r->result = -ENOMSG;
	TAILQ_INSERT_TAIL(&q->receivers, r, link);
	while (r->result == -ENOMSG && !error)
		error = sleep_interruptible(FOREVER);
	if (r->result != -ENOMSG)
		return r->result;
	TAILQ_REMOVE(&q->receivers, r, link);
	return -ERESTARTNOHAND;
}

/* -EAGAIN: the queue's permissions changed during the wait. */
static int receive_once(struct msg_queue *q, struct msg_receiver *r)
{
	if (q->object.removed)
		return -EIDRM;
	TRY(ipc_check_access(r->task, &q->object, IPC_MAY_READ));
	if (r->flags & MSG_COPY)
		return copy_message(q, r);
	struct msg *m = choose(q, r);

	if (!m)
		return r->flags & IPC_NOWAIT ? -ENOMSG : wait_for_message(q, r);
	TRY(accept_message(q, r, m));
	dequeue(q, m);
	return 0;
}

int msg_receive(struct task *t, int id, int64_t type, size_t size, int flags, struct msg **ret)
{
	SCOPED(ipc_object) struct ipc_object *o = NULL;
	struct msg_receiver r = { .task = t, .type = type, .size = size, .flags = flags };
	int result;

	TRY(ipc_find(t, &msg_kind, id, &o));
	do
		result = receive_once(msg_queue_of(o), &r);
	while (result == -EAGAIN);
	TRY(result);
	*ret = r.message;
	return 0;
}

int msg_configure(struct task *t, struct msg_queue *q, const struct abi_msqid_ds *ds)
{
	if (ds->qbytes > MSG_QUEUE_BYTES && !cred_capable(t->cred, CAP_SYS_RESOURCE))
		return -EPERM;
	TRY(ipc_set_perm(t, &q->object, &ds->perm));
	q->max_bytes = ds->qbytes;
	wake_all(q, -EAGAIN);
	return 0;
}

struct abi_msqid_ds msg_describe(struct task *t, const struct msg_queue *q)
{
	return (struct abi_msqid_ds){
		.perm = ipc_perm_of(t->cred, &q->object),
		.stime = q->stime,
		.rtime = q->rtime,
		.ctime = q->object.ctime,
		.cbytes = q->bytes,
		.qnum = q->count,
		.qbytes = q->max_bytes,
		.lspid = task_sees(t, q->last_sender),
		.lrpid = task_sees(t, q->last_receiver),
	};
}

void msg_show(struct task *t, struct writer *out)
{
	struct ipc_table *table = ipc_table_of(t->ns->ipc, &msg_kind);

	writer_text(out,
		    "       key      msqid perms      cbytes       qnum lspid lrpid   uid   gid"
		    "  cuid  cgid      stime      rtime      ctime\n");
	for (struct ipc_object *o = NULL; (o = ipc_next(table, o));) {
		struct abi_msqid_ds ds = msg_describe(t, msg_queue_of(o));

		writer_printf(
			out,
			"%10d %10d  %4o  %10lu %10lu %5d %5d %5u %5u %5u %5u %10ld %10ld %10ld\n",
			o->key, o->id, o->mode, ds.cbytes, ds.qnum, ds.lspid, ds.lrpid, ds.perm.uid,
			ds.perm.gid, ds.perm.cuid, ds.perm.cgid, ds.stime, ds.rtime, ds.ctime);
	}
}

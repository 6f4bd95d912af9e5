/* System V message queues. A message goes straight to a receiver that is waiting for it. */
#pragma once

#include "sentry/kernel/ipc/ipc.h"

struct pid;

enum {
	MSG_MAX_QUEUES = 32000,
	MSG_MAX_SIZE = 8192,
	MSG_QUEUE_BYTES = 16384, /* of a new queue, and the most that needs no capability */
};

/* A heap block. From `type` on, it is laid out as the guest's struct msgbuf. */
struct msg {
	TAILQ_ENTRY(msg) link;
	size_t size;
	int64_t type;
	char text[];
};

struct msg_queue {
	struct ipc_object object;
	TAILQ_HEAD(, msg) messages;
	TAILQ_HEAD(, msg_receiver) receivers;
	struct waitq room;
	uint64_t count, bytes, max_bytes;
	int64_t stime, rtime;
	struct pid *last_sender, *last_receiver;
};

extern const struct ipc_kind msg_kind;

static inline struct msg_queue *msg_queue_of(struct ipc_object *o)
{
	return CONTAINER_OF(o, struct msg_queue, object);
}

/* Both yield. Sending takes `*message` over if it succeeds; receiving gives one for heap_free(). */
MUST_USE int msg_send(struct task *t, int id, struct msg **message, int flags);
MUST_USE int msg_receive(struct task *t, int id, int64_t type, size_t size, int flags,
			 struct msg **ret);

/* IPC_SET, and IPC_STAT. The caller has made the check. */
MUST_USE int msg_configure(struct task *t, struct msg_queue *q, const struct abi_msqid_ds *ds);
struct abi_msqid_ds msg_describe(struct task *t, const struct msg_queue *q);

/* /proc/sysvipc/msg, as `t` sees it. */
void msg_show(struct task *t, struct writer *out);

/*
 * POSIX message queues. Each is a file in its IPC namespace's "mqueue" file system, which exists
 * whether or not it is mounted anywhere.
 */
#pragma once

#include "sentry/abi/ipc.h"
#include "sentry/abi/timer.h"
#include "sentry/kernel/namespace.h"
#include "sentry/vfs/file.h"

enum {
	MQ_PRIORITIES = 32768,
	MQ_COOKIE_SIZE = 32,
	/* Without CAP_SYS_RESOURCE. The last two are also the defaults. */
	MQ_MAX_QUEUES = 256,
	MQ_MAX_MESSAGES = 10,
	MQ_MAX_MESSAGE_SIZE = 8192,
};

/* For mount_create(). The request's `data` is the IPC `struct namespace *`, or NULL for the
 * caller's. */
extern const struct fs_type mqueue_type;

/* A heap block. */
struct mq_message {
	TAILQ_ENTRY(mq_message) link;
	uint32_t priority;
	size_t size;
	char text[];
};

/* For SIGEV_THREAD the C library waits for `cookie` on a netlink socket. */
struct mq_notice {
	struct abi_sigevent event;
	struct file *socket;
	uint8_t cookie[MQ_COOKIE_SIZE];
};

/* These yield. `attr` may be NULL. */
MUST_USE int mqueue_open(struct task *t, const char *name, unsigned flags, mode_t mode,
			 const struct abi_mq_attr *attr, struct file **ret);
MUST_USE int mqueue_unlink(struct task *t, const char *name);

/* -EBADF unless the file is a queue, which the functions after this one take for granted. */
MUST_USE int mqueue_attr(const struct file *f, struct abi_mq_attr *ret);

/*
 * Both yield until `until`, a time on the real-time clock. Sending takes `*message` over if it
 * succeeds; receiving gives one for heap_free().
 */
MUST_USE int mqueue_send(struct task *t, struct file *f, struct mq_message **message,
			 int64_t until);
MUST_USE int mqueue_receive(struct file *f, int64_t until, struct mq_message **ret);

/* mq_notify(2). With no notice, it withdraws the caller's. */
MUST_USE int mqueue_notify(struct task *t, struct file *f, const struct mq_notice *notice);

/* A queue, between mqueue.c, which moves its messages, and mqueue_fs.c, which names it. */
#pragma once

#include "sentry/kernel/ipc/mqueue.h"

struct mqueue {
	struct inode inode;
	TAILQ_ENTRY(mqueue) in_fs;
	char *name;       /* NULL once unlinked; until then the file system holds a reference */
	int64_t position; /* in the directory */
	uid_t creator;

	int64_t max_count, max_size, count;
	uint64_t bytes;
	TAILQ_HEAD(mq_messages, mq_message) messages; /* the most urgent first */
	struct waitq changed;
	int64_t waiting_receivers;

	struct pid *notified; /* the process that `notice` is for, or NULL */
	struct mq_notice notice;
};

static inline struct mqueue *mqueue_of(const struct inode *inode)
{
	return CONTAINER_OF(inode, struct mqueue, inode);
}

int mqueue_open_file(struct file *f);

/* Frees its messages and its notice. */
void mqueue_clear(struct mqueue *q);

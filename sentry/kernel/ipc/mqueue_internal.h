/* A queue, between mqueue.c, which moves its messages, and mqueue_fs.c, which names it. */
#pragma once

#include "sentry/kernel/ipc/mqueue.h"
#include "sentry/vfs/user.h"

/* With CAP_SYS_RESOURCE. */
enum {
	MQ_HARD_MAX_MESSAGES = 65536,
	MQ_HARD_MAX_MESSAGE_SIZE = 16 * 1024 * 1024,
};

struct mqueue {
	struct inode inode;
	TAILQ_ENTRY(mqueue) in_fs;
	char *name;       /* NULL once unlinked; until then the file system holds a reference */
	int64_t position; /* in the directory */
	uid_t creator;
	struct charge charge;

	int64_t max_count, max_size, count;
	uint64_t bytes;
	TAILQ_HEAD(mq_messages, mq_message) messages; /* the most urgent first */
	struct waitq changed;
	int64_t waiting_receivers;

	struct pid *notified; /* the process that `notice` is for, or NULL */
	uint64_t executions;  /* of that process, when it asked */
	struct mq_notice notice;
};

static inline struct mqueue *mqueue_of(const struct inode *inode)
{
	return CONTAINER_OF(inode, struct mqueue, inode);
}

int mqueue_open_file(struct file *f);

/* The signal that its notice sends now, or 0. */
int mqueue_notice_signal(const struct mqueue *q);

/* Frees its messages and its notice. */
void mqueue_clear(struct mqueue *q);

struct mqueue_fs {
	struct superblock sb;
	TAILQ_HEAD(, mqueue) queues; /* by position; unlinked ones too */
	int64_t created;
	const struct abi_mq_attr *wanted; /* by the mq_open() that holds the root's mutex */
};

static inline struct mqueue_fs *mqueue_fs(const struct superblock *sb)
{
	return CONTAINER_OF(sb, struct mqueue_fs, sb);
}

void mqueue_enqueue(struct mqueue *q, struct mq_message *m);

/* The first two give one that the file system holds, or NULL. A new one has no limits yet. */
struct mqueue *mqueue_find(struct superblock *sb, const char *name);
MUST_USE struct mqueue *mqueue_add(struct superblock *sb, const char *name,
				   const struct inode_spec *spec);
void mqueue_unname(struct mqueue *q);

/* To its creator, once it has its limits. */
MUST_USE int mqueue_charge(struct mqueue *q, struct users *users);

/* One that no namespace has yet; a namespace's, borrowed; and making the first the second. */
MUST_USE int mqueue_fs_create(struct superblock **ret);
MUST_USE int mqueue_root(struct namespace *ns, struct path *ret);
MUST_USE int mqueue_set_root(struct namespace *ns, struct superblock *sb);

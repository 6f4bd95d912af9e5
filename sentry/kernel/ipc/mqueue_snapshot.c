/* POSIX message queues in a snapshot. Each is a record, which its file system has saved too. */
#include "sentry/kernel/container.h"
#include "sentry/kernel/ipc/ipc_snapshot.h"
#include "sentry/kernel/ipc/mqueue_internal.h"
#include "sentry/kernel/pid.h"
#include "sentry/net/netlink.h"
#include "sentry/sync/heap.h"

#include <signal.h>

static const struct field mqueue_fields[] = {
	FIELD(struct mqueue, creator),
	FIELD_IN(struct mqueue, max_count, 1, MQ_HARD_MAX_MESSAGES),
	FIELD_IN(struct mqueue, max_size, 1, MQ_HARD_MAX_MESSAGE_SIZE),
	{ 0 },
};

static const struct field notice_fields[] = {
	FIELD(struct mq_notice, event.value),
	FIELD_IN(struct mq_notice, event.signal, 0, INT32_MAX),
	FIELD(struct mq_notice, event.notify),
	{ 0 },
};

static void save_queue(struct saver *s, const struct mqueue *q)
{
	const struct mq_message *m;

	save_string(s, q->name ?: "deleted");
	save_attrs(s, &q->inode);
	save_fields(s, q, mqueue_fields);
	save_uint(s, q->count);
	TAILQ_FOREACH(m, &q->messages, link) {
		save_uint(s, m->priority);
		save_bytes(s, m->text, m->size);
	}
}

static int load_messages(struct loader *l, struct mqueue *q)
{
	for (size_t count = load_count(l, q->max_count); count; count--) {
		uint32_t priority = (uint32_t)load_uint(l, MQ_PRIORITIES - 1);
		struct reader text = load_bytes(l, q->max_size);
		struct mq_message *m = heap_alloc(sizeof(*m) + text.left);

		if (!m)
			return -ENOMEM;
		*m = (struct mq_message){ .priority = priority, .size = text.left };
		mqueue_enqueue(q, m);
		TRY(reader_copy(&text, m->text, m->size));
	}
	return load_status(l);
}

static int load_queue(struct loader *l, struct superblock *sb, uint64_t number)
{
	const char *name = load_name(l);
	struct saved_attrs saved;

	TRY(load_attrs(l, &saved));
	if (saved.attr.nlink && mqueue_find(sb, name))
		return error_system(-EEXIST, "restore the message queue %s", name);
	struct mqueue *q = mqueue_add(sb, name, &(struct inode_spec){ S_IFREG });

	if (!q)
		return -ENOMEM;
	SCOPED(inode) struct inode *held = inode_get(&q->inode);

	attrs_restore(held, &saved);
	if (!saved.attr.nlink)
		mqueue_unname(q);
	load_fields(l, q, mqueue_fields);
	TRY(load_messages(l, q));
	TRY(mqueue_charge(q, loader_users(l)));
	return loader_number(l, number, held);
}

static void save_notice(struct saver *s, struct mqueue *q)
{
	struct mq_notice notice = q->notice;

	if (notice.event.notify == SIGEV_SIGNAL)
		notice.event.signal = mqueue_notice_signal(q);
	save_inode(s, &q->inode);
	save_pid(s, q->notified);
	save_file(s, notice.socket);
	save_fields(s, &notice, notice_fields);
	save_bytes(s, notice.cookie, sizeof(notice.cookie));
}

static int fs_save(struct saver *s, void *object)
{
	struct mqueue *q;

	superblock_save_head(s, object);
	TAILQ_FOREACH(q, &mqueue_fs(object)->queues, in_fs) {
		save_uint(s, true);
		TRY(save_numbered(s, &q->inode));
		save_queue(s, q);
	}
	save_uint(s, false);
	save_body(s);
	TAILQ_FOREACH(q, &mqueue_fs(object)->queues, in_fs) {
		if (!q->notified)
			continue;
		save_notice(s, q);
	}
	save_inode(s, NULL);
	return 0;
}

/* A restorer that does not mount the queues still has them. */
static int fs_create(struct loader *l, void **ret)
{
	SCOPED(superblock) struct superblock *sb = NULL;
	struct superblock_head head;

	TRY(superblock_load_head(l, &head));
	if (head.given && head.given->type == &mqueue_type)
		sb = superblock_activate(head.given);
	else
		TRY(mqueue_fs_create(&sb));
	superblock_restore(l, &head, sb);
	dentry_invalidate(sb->root);
	while (load_bool(l)) {
		struct inode *known;
		uint64_t number;

		TRY(load_numbered(l, sb, &number, &known));
		TRY(load_require(l, !known, "a queue is there twice"));
		TRY(load_queue(l, sb, number));
	}
	*ret = MOVE(sb);
	return 0;
}

static int load_notice(struct loader *l, struct mqueue *q)
{
	struct pid *pid = load_pid(l);
	struct mq_notice notice = { .socket = load_optional(l, &file_object) };

	load_fields(l, &notice, notice_fields);
	load_exactly(l, notice.cookie, sizeof(notice.cookie));
	TRY(load_require(
		l,
		!q->notified && (!notice.socket || netlink_check(notice.socket) == 0) &&
			(notice.event.notify != SIGEV_SIGNAL || notice.event.signal < NSIG),
		"a notice is malformed"));
	if (!pid)
		return 0;
	q->notified = pid_get(pid);
	q->notice = notice;
	if (notice.socket)
		file_get(notice.socket);
	return 0;
}

static int fs_fill(struct loader *l, void *sb)
{
	for (struct inode *inode; (inode = load_optional(l, &numbered_inode_object));) {
		TRY(load_require(l, inode->sb == sb, "a notice is for another file"));
		TRY(load_notice(l, mqueue_of(inode)));
	}
	return 0;
}

OBJECT_TYPE(mqueue_fs_object) = { "mqueue_fs", &superblock_object, fs_save, fs_create, fs_fill };

static int part_save(struct saver *s, void *ns)
{
	struct path root;

	TRY(mqueue_root(ns, &root));
	save_ref(s, &namespace_object, ns);
	save_superblock(s, root.mount->sb);
	return 0;
}

static int part_create(struct loader *l, void **ret)
{
	struct namespace *ns = *ret = load_ref(l, &namespace_object);
	struct superblock *sb = load_ref(l, &mqueue_fs_object);

	TRY(load_require(l, ns && ns->kind == NS_IPC, "it is in a namespace of another kind"));
	return mqueue_set_root(ns, sb);
}

OBJECT_TYPE(mqueue_part_object) = { .name = "mqueue_namespace",
				    .save = part_save,
				    .create = part_create };

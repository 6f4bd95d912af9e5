/* The file system of queues: one flat directory for each IPC namespace. */
#include <dirent.h>
#include <sys/resource.h>

#include "sentry/kernel/ipc/ipc_snapshot.h"
#include "sentry/kernel/ipc/mqueue_internal.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/caller.h"
#include "sentry/vfs/policy.h"
#include "sentry/vfs/vfs.h"

enum {
	MQUEUE_FS_MAGIC = 0x19800202,
	QUEUE_FILE_SIZE = 80,
	FIRST_POSITION = 2,
	MESSAGE_OVERHEAD = 96, /* as Linux counts it against RLIMIT_MSGQUEUE */
};

struct mqueue_part {
	struct ns_part part;
	struct mount *mount;
};

static void queue_destroy(struct inode *inode)
{
	struct mqueue *q = mqueue_of(inode);

	TAILQ_REMOVE(&mqueue_fs(inode->sb)->queues, q, in_fs);
	mqueue_clear(q);
	charge_drop(&q->charge);
	heap_free(q);
}

static const struct object_type *queue_object(struct inode *inode)
{
	return &numbered_inode_object;
}

static const struct inode_ops queue_ops = {
	.open = mqueue_open_file,
	.destroy = queue_destroy,
	.object = queue_object,
};

struct mqueue *mqueue_find(struct superblock *sb, const char *name)
{
	struct mqueue *q;

	TAILQ_FOREACH(q, &mqueue_fs(sb)->queues, in_fs) {
		if (q->name && !strcmp(q->name, name))
			return q;
	}
	return NULL;
}

static int root_lookup(struct dentry *d, const char *rest, struct inode **ret)
{
	struct mqueue *q = mqueue_find(d->sb, d->name);

	if (!q)
		return -ENOENT;
	*ret = inode_get(&q->inode);
	return 0;
}

static uint64_t cost_of(int64_t count, int64_t size)
{
	return (uint64_t)(count * (size + MESSAGE_OVERHEAD));
}

static int check_limits(const struct mqueue_fs *fs, const struct abi_mq_attr *attr)
{
	const struct cred *cred = caller_cred();
	bool privileged = cred_capable(cred, CAP_SYS_RESOURCE);
	uint64_t queues = 0;
	const struct mqueue *q;

	TAILQ_FOREACH(q, &fs->queues, in_fs)
		queues++;
	if (queues >= MQ_MAX_QUEUES && !privileged)
		return -ENOSPC;
	if (attr->maxmsg <= 0 ||
	    attr->maxmsg > (privileged ? MQ_HARD_MAX_MESSAGES : MQ_MAX_MESSAGES) ||
	    attr->msgsize <= 0 ||
	    attr->msgsize > (privileged ? MQ_HARD_MAX_MESSAGE_SIZE : MQ_MAX_MESSAGE_SIZE))
		return -EINVAL;
	if (!user_has_room(caller_users(), cred->uid, HOLDING_QUEUE_BYTES,
			   cost_of(attr->maxmsg, attr->msgsize), caller_limit(RLIMIT_MSGQUEUE)))
		return -EMFILE;
	return 0;
}

int mqueue_charge(struct mqueue *q, struct users *users)
{
	return user_charge(users, q->creator, HOLDING_QUEUE_BYTES,
			   cost_of(q->max_count, q->max_size), &q->charge);
}

struct mqueue *mqueue_add(struct superblock *sb, const char *name, const struct inode_spec *spec)
{
	SCOPED(heap) struct mqueue *q = NEW(struct mqueue);

	if (!q || !(q->name = heap_string(name)))
		return NULL;
	inode_init(&q->inode, sb, &queue_ops, spec);
	q->inode.attr.size = QUEUE_FILE_SIZE;
	q->position = FIRST_POSITION + mqueue_fs(sb)->created++;
	TAILQ_INIT(&q->messages);
	TAILQ_INSERT_TAIL(&mqueue_fs(sb)->queues, q, in_fs);
	return MOVE(q);
}

static int root_create(struct dentry *d, const struct inode_spec *spec, struct inode **ret)
{
	static const struct abi_mq_attr usual = { 0, MQ_MAX_MESSAGES, MQ_MAX_MESSAGE_SIZE };
	struct mqueue_fs *fs = mqueue_fs(d->sb);
	const struct abi_mq_attr *attr = fs->wanted ?: &usual;

	if (!S_ISREG(spec->mode))
		return -EPERM;
	TRY(check_limits(fs, attr));
	struct mqueue *q = mqueue_add(d->sb, d->name, spec);

	if (!q)
		return -ENOMEM;
	q->creator = caller_cred()->uid;
	q->max_count = attr->maxmsg;
	q->max_size = attr->msgsize;
	if (mqueue_charge(q, caller_users()) < 0) {
		mqueue_unname(q);
		return -ENOMEM;
	}
	*ret = inode_get(&q->inode);
	return 0;
}

void mqueue_unname(struct mqueue *q)
{
	heap_free(MOVE(q->name));
	q->inode.attr.nlink = 0;
	inode_put(&q->inode);
}

static int root_remove(struct dentry *d)
{
	mqueue_unname(mqueue_of(d->inode));
	return 0;
}

static int root_readdir(struct file *f, struct dir_cursor *c)
{
	const struct mqueue *q;

	if (!dir_emit_dots(c, f))
		return 0;
	TAILQ_FOREACH(q, &mqueue_fs(f->inode->sb)->queues, in_fs) {
		if (q->name && q->position >= c->pos &&
		    !dir_emit(c, q->name, q->inode.attr.ino, DT_REG, q->position + 1))
			break;
	}
	return 0;
}

static int root_open(struct file *f)
{
	static const struct file_ops ops = {
		.seek = file_seek_generic,
		.readdir = root_readdir,
		.object = &opened_file_object,
	};

	f->ops = &ops;
	return 0;
}

static const struct inode_ops root_ops = {
	.lookup = root_lookup,
	.create = root_create,
	.remove = root_remove,
	.open = root_open,
};

static void mqueue_shutdown(struct superblock *sb)
{
	struct mqueue *q, *next;

	TAILQ_FOREACH_SAFE(q, &mqueue_fs(sb)->queues, in_fs, next) {
		if (q->name)
			mqueue_unname(q);
	}
}

int mqueue_fs_create(struct superblock **ret)
{
	static const struct superblock_ops ops = { .shutdown = mqueue_shutdown };
	struct mqueue_fs *fs = NEW(struct mqueue_fs);

	if (!fs)
		return -ENOMEM;
	superblock_init(&fs->sb, &mqueue_type, &ops);
	TAILQ_INIT(&fs->queues);
	SCOPED(superblock) struct superblock *sb = &fs->sb;
	SCOPED(inode) struct inode *root = NEW(struct inode);

	if (!root)
		return -ENOMEM;
	inode_init(root, sb, &root_ops,
		   &(struct inode_spec){ .mode = S_IFDIR | S_ISVTX | ACCESSPERMS });
	TRY(superblock_set_root(sb, root));
	*ret = MOVE(sb);
	return 0;
}

static void part_destroy(struct ns_part *part)
{
	struct mqueue_part *own = CONTAINER_OF(part, struct mqueue_part, part);

	mount_put(own->mount);
	heap_free(own);
}

int mqueue_set_root(struct namespace *ns, struct superblock *sb)
{
	SCOPED(heap) struct mqueue_part *made = NEW(struct mqueue_part);

	TRY(made ? mount_of(sb->root, "mqueue", 0, &made->mount) : -ENOMEM);
	made->part.destroy = part_destroy;
	if (ns->parts[NS_PART_MQUEUE])
		part_destroy(ns->parts[NS_PART_MQUEUE]);
	ns->parts[NS_PART_MQUEUE] = &MOVE(made)->part;
	return 0;
}

int mqueue_root(struct namespace *ns, struct path *ret)
{
	SCOPED(superblock) struct superblock *made = NULL;

	if (!ns->parts[NS_PART_MQUEUE])
		TRY(mqueue_fs_create(&made) ?: mqueue_set_root(ns, made));
	struct mount *m = CONTAINER_OF(ns->parts[NS_PART_MQUEUE], struct mqueue_part, part)->mount;

	*ret = (struct path){ m, m->root };
	return 0;
}

static int mqueue_mount(const struct fs_request *request, struct superblock **ret)
{
	struct namespace *ns = request->data ?: task_current()->ns->ipc;
	struct path root;

	if (!cred_ns_capable(request->cred, ns->owner, CAP_SYS_ADMIN))
		return -EPERM;
	TRY(mqueue_root(ns, &root));
	*ret = superblock_activate(root.mount->sb);
	return 0;
}

const struct fs_type mqueue_type = {
	.name = "mqueue",
	.magic = MQUEUE_FS_MAGIC,
	.flags = FS_USER_NS,
	.create = mqueue_mount,
	.object = &mqueue_fs_object,
};

static int check_name(const char *name)
{
	if (!*name)
		return -ENOENT;
	if (strchr(name, '/') || !strcmp(name, ".") || !strcmp(name, ".."))
		return -EACCES;
	return strlen(name) > NAME_MAX ? -ENAMETOOLONG : 0;
}

static int create_queue(struct task *t, struct dentry *negative, mode_t mode,
			const struct abi_mq_attr *attr, struct dentry **ret)
{
	const struct inode_spec spec = { S_IFREG | (mode & ALLPERMS & ~t->fs->umask),
					 t->cred->fsuid, t->cred->fsgid };
	struct mqueue_fs *fs = mqueue_fs(negative->sb);

	TRY(superblock_check_owner(negative->sb, spec.uid, spec.gid));
	TRY(inode_permission(negative->parent->inode, t->cred, MAY_WRITE | MAY_EXEC));
	fs->wanted = attr;
	int result = dentry_create(negative, &spec, ret);

	fs->wanted = NULL;
	return result;
}

static unsigned rights_needed(unsigned flags)
{
	unsigned access = flags & O_ACCMODE;

	return (access == O_WRONLY ? 0 : MAY_READ) | (access == O_RDONLY ? 0 : MAY_WRITE);
}

static int check_existing(struct task *t, struct inode *inode, unsigned flags)
{
	if ((flags & O_CREAT) && (flags & O_EXCL))
		return -EEXIST;
	if ((flags & O_ACCMODE) == O_ACCMODE)
		return -EINVAL;
	return inode_permission(inode, t->cred, rights_needed(flags));
}

int mqueue_open(struct task *t, const char *name, unsigned flags, mode_t mode,
		const struct abi_mq_attr *attr, struct file **ret)
{
	SCOPED(dentry) struct dentry *found = NULL;
	SCOPED(dentry) struct dentry *made = NULL;
	struct path root;

	TRY(check_name(name));
	TRY(mqueue_root(t->ns->ipc, &root));
	TRY(policy_check_search(&root, name));
	HOLD(&root.dentry->inode->lock);
	TRY(dentry_lookup(root.dentry, name, "", &found));
	if (!found->inode && !(flags & O_CREAT))
		return -ENOENT;
	if (found->inode)
		TRY(check_existing(t, found->inode, flags));
	else
		TRY(policy_check_make(root.mount, found, S_IFREG, 0)
			    ?: create_queue(t, found, mode, attr, &made));
	const struct path queue = { root.mount, made ?: found };

	TRY(policy_check(&queue, rights_needed(flags)));
	return file_open(&queue, flags & (O_ACCMODE | O_NONBLOCK), t->cred, ret);
}

int mqueue_unlink(struct task *t, const char *name)
{
	struct path root;

	TRY(check_name(name));
	TRY(mqueue_root(t->ns->ipc, &root));
	return vfs_unlink(&(struct pathname){ t->cred, t->fs, name, &root });
}

#include "sentry/kernel/nsfs.h"

#include <inttypes.h>
#include <linux/nsfs.h>

#include "sentry/kernel/clone.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/objects.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred_object.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/objects.h"

#define ABI_NS_GET_PID_FROM_PIDNS _IOR(NSIO, 6, int)
#define ABI_NS_GET_TGID_FROM_PIDNS _IOR(NSIO, 7, int)
#define ABI_NS_GET_PID_IN_PIDNS _IOR(NSIO, 8, int)
#define ABI_NS_GET_TGID_IN_PIDNS _IOR(NSIO, 9, int)

struct ns_inode {
	struct inode inode;
	struct any_ns ns; /* a reference */
};

const char *ns_kind_name(enum ns_kind kind)
{
	static const char *const names[NS_KINDS] = {
		[NS_USER] = "user", [NS_MOUNT] = "mnt", [NS_PID] = "pid",       [NS_UTS] = "uts",
		[NS_IPC] = "ipc",   [NS_NET] = "net",   [NS_CGROUP] = "cgroup", [NS_TIME] = "time",
	};

	return names[kind];
}

struct any_ns task_ns_for_children(const struct task *t, enum ns_kind kind)
{
	if (kind == NS_USER)
		return (struct any_ns){ kind, t->cred->user_ns };
	if (!t->ns)
		return (struct any_ns){ kind };
	if (kind == NS_MOUNT)
		return (struct any_ns){ kind, t->ns->mount };
	return (struct any_ns){ kind, *ns_set_slot(t->ns, kind) };
}

struct any_ns task_ns(const struct task *t, enum ns_kind kind)
{
	return kind == NS_PID ? (struct any_ns){ kind, task_pid_ns(t) }
			      : task_ns_for_children(t, kind);
}

uint64_t any_ns_inode(struct any_ns ns)
{
	if (ns.kind == NS_USER)
		return ((struct user_ns *)ns.object)->ino;
	if (ns.kind == NS_MOUNT)
		return ((struct mount_ns *)ns.object)->ino;
	return ((struct namespace *)ns.object)->inode;
}

struct user_ns *any_ns_owner(struct any_ns ns)
{
	if (ns.kind == NS_USER)
		return ((struct user_ns *)ns.object)->parent;
	if (ns.kind == NS_MOUNT)
		return ((struct mount_ns *)ns.object)->user_ns;
	return ((struct namespace *)ns.object)->owner;
}

static struct any_ns any_ns_get(struct any_ns ns)
{
	if (ns.kind == NS_USER)
		user_ns_get(ns.object);
	else if (ns.kind == NS_MOUNT)
		mount_ns_get(ns.object);
	else
		namespace_get(ns.object);
	return ns;
}

static void any_ns_put(struct any_ns ns)
{
	if (ns.kind == NS_USER)
		user_ns_put(ns.object);
	else if (ns.kind == NS_MOUNT)
		mount_ns_put(ns.object);
	else
		namespace_put(ns.object);
}

/* A task is never given a namespace outside its own. */
static int open_owner(struct task *t, struct any_ns ns)
{
	struct user_ns *owner = any_ns_owner(ns);

	if (!owner || !user_ns_within(owner, t->cred->user_ns))
		return -EPERM;
	return nsfs_open(t, (struct any_ns){ NS_USER, owner });
}

static int open_parent(struct task *t, struct any_ns ns)
{
	struct pid_ns *parent;

	if (ns.kind != NS_PID)
		return ns.kind == NS_USER ? open_owner(t, ns) : -EINVAL;
	parent = ((struct pid_ns *)ns.object)->parent;
	if (!parent || !pid_ns_contains(task_pid_ns(t), parent))
		return -EPERM;
	return nsfs_open(t, (struct any_ns){ NS_PID, parent });
}

static int owner_uid_out(struct task *t, const struct user_ns *ns, gptr dst)
{
	uid_t uid = uid_to_guest(t->cred->user_ns, ns->owner);

	return COPY_OUT(t, dst, &uid);
}

static int translate_pid(struct task *t, struct pid_ns *ns, unsigned request, pid_t nr)
{
	bool inward = request == ABI_NS_GET_PID_IN_PIDNS || request == ABI_NS_GET_TGID_IN_PIDNS;
	bool thread = request == ABI_NS_GET_PID_IN_PIDNS || request == ABI_NS_GET_PID_FROM_PIDNS;
	SCOPED(task) struct task *named = task_find(inward ? task_pid_ns(t) : ns, nr);

	if (!named)
		return -ESRCH;
	return pid_nr(thread ? named->pid : named->process->pid, inward ? ns : task_pid_ns(t))
		       ?: -ESRCH;
}

static long nsfs_ioctl(struct file *f, struct task *t, unsigned request, gptr arg)
{
	struct any_ns ns = nsfs_namespace(f);

	switch (request) {
	case NS_GET_USERNS:
		return open_owner(t, ns);
	case NS_GET_PARENT:
		return open_parent(t, ns);
	case NS_GET_NSTYPE:
		return (long)ns_kind_flag(ns.kind);
	case NS_GET_OWNER_UID:
		return ns.kind == NS_USER ? owner_uid_out(t, ns.object, arg) : -EINVAL;
	case ABI_NS_GET_PID_FROM_PIDNS:
	case ABI_NS_GET_TGID_FROM_PIDNS:
	case ABI_NS_GET_PID_IN_PIDNS:
	case ABI_NS_GET_TGID_IN_PIDNS:
		return ns.kind == NS_PID ? translate_pid(t, ns.object, request, (pid_t)arg.addr)
					 : -EINVAL;
	default:
		return -ENOTTY;
	}
}

static const struct file_ops nsfs_file_ops = {
	.ioctl = nsfs_ioctl,
	.object = &opened_file_object,
};

static int ns_inode_open(struct file *f)
{
	f->ops = &nsfs_file_ops;
	return 0;
}

static void ns_inode_destroy(struct inode *inode)
{
	struct ns_inode *node = CONTAINER_OF(inode, struct ns_inode, inode);

	any_ns_put(node->ns);
	heap_free(node);
}

extern const struct object_type ns_inode_object;

static const struct object_type *ns_inode_type(struct inode *inode)
{
	return &ns_inode_object;
}

static const struct inode_ops ns_inode_ops = {
	.open = ns_inode_open,
	.destroy = ns_inode_destroy,
	.object = ns_inode_type,
};

struct any_ns nsfs_namespace(const struct file *f)
{
	if (f->inode->ops != &ns_inode_ops)
		return (struct any_ns){ 0 };
	return CONTAINER_OF(f->inode, struct ns_inode, inode)->ns;
}

int nsfs_path(struct any_ns ns, struct path *ret)
{
	SCOPED(inode) struct inode *inode = NULL;
	char name[sizeof("cgroup:[18446744073709551615]")];
	struct ns_inode *node;

	if (!ns.object)
		return -ENOENT;
	node = NEW(struct ns_inode);
	if (!node)
		return -ENOMEM;
	node->ns = any_ns_get(ns);
	inode = &node->inode;
	inode_init(inode, superblock_pseudo(PSEUDO_NAMESPACE), &ns_inode_ops,
		   &(struct inode_spec){ .mode = S_IFREG | S_IRUSR | S_IRGRP | S_IROTH });
	inode->attr.ino = any_ns_inode(ns);
	snprintf(name, sizeof(name), "%s:[%" PRIu64 "]", ns_kind_name(ns.kind), inode->attr.ino);
	return path_pseudo(inode, name, ret);
}

int nsfs_open(struct task *t, struct any_ns ns)
{
	SCOPED(path) struct path path = { 0 };
	SCOPED(file) struct file *f = NULL;

	TRY(nsfs_path(ns, &path));
	TRY(file_pseudo(&path, &nsfs_file_ops, NULL, O_RDONLY, &f));
	return fd_add(t->files, f, true, task_rlimit(t, RLIMIT_NOFILE));
}

static const struct object_type *type_of_kind(enum ns_kind kind)
{
	static const struct object_type *const types[NS_KINDS] = {
		[NS_USER] = &user_ns_object,
		[NS_MOUNT] = &mount_ns_object,
		[NS_PID] = &pid_ns_object,
	};

	return types[kind] ?: &namespace_object;
}

static int ns_inode_save(struct saver *s, void *inode)
{
	struct any_ns ns = CONTAINER_OF(inode, struct ns_inode, inode)->ns;

	save_uint(s, ns.kind);
	save_ref(s, type_of_kind(ns.kind), ns.object);
	return 0;
}

static int ns_inode_load(struct loader *l, void **ret)
{
	struct any_ns ns = { (enum ns_kind)load_uint(l, NS_KINDS - 1) };
	SCOPED(path) struct path path = { 0 };

	ns.object = load_ref(l, type_of_kind(ns.kind));
	TRY(load_status(l));
	TRY(load_require(l, ns.kind < NS_PID || ((struct namespace *)ns.object)->kind == ns.kind,
			 "a namespace is of another kind"));
	TRY(nsfs_path(ns, &path));
	*ret = inode_get(path_inode(&path));
	return 0;
}

OBJECT_TYPE(ns_inode_object) = { "namespace_inode", &inode_object, ns_inode_save, ns_inode_load };

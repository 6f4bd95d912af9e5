#include "sentry/kernel/pidfd.h"

#include <linux/ioctl.h>

#include "lib/writer.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/nsfs.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/objects.h"

enum {
	PIDFD_IOCTL_TYPE = 0xff,
	PIDFD_IOCTL_INFO = 11,
	PIDFD_INFO_PID = 1 << 0,
	PIDFD_INFO_CREDS = 1 << 1,
	PIDFD_INFO_EXIT = 1 << 3,
};

/* What the requests for a namespace ask for, by their numbers from 1. */
static const struct {
	enum ns_kind kind;
	bool for_children;
} ns_requests[] = {
	{ NS_CGROUP },    { NS_IPC },  { NS_MOUNT },      { NS_NET },  { NS_PID },
	{ NS_PID, true }, { NS_TIME }, { NS_TIME, true }, { NS_USER }, { NS_UTS },
};

static uint32_t pidfd_poll(struct file *f, uint32_t wanted)
{
	const struct task *t = pidfd_pid(f)->task;

	if (!t)
		return POLL_READABLE | POLLHUP;
	return t->process->zombie ? POLL_READABLE : 0;
}

static void describe(const struct task *target, const struct task *viewer,
		     struct abi_pidfd_info *info)
{
	const struct user_ns *ns = viewer->cred->user_ns;
	const struct process *parent = target->process->parent;
	const struct cred *c = target->cred;
	const uid_t uids[] = { c->uid, c->euid, c->suid, c->fsuid };
	const gid_t gids[] = { c->gid, c->egid, c->sgid, c->fsgid };

	info->mask = PIDFD_INFO_PID | PIDFD_INFO_CREDS;
	info->pid = task_sees(viewer, target->pid);
	info->process = task_sees(viewer, target->process->pid);
	info->parent = parent ? task_sees(viewer, parent->pid) : 0;
	for (size_t i = 0; i < ARRAY_SIZE(uids); i++) {
		info->ids[i].uid = uid_to_guest(ns, uids[i]);
		info->ids[i].gid = gid_to_guest(ns, gids[i]);
	}
}

static int info_out(struct task *t, const struct pid *pid, gptr dst, size_t size)
{
	struct abi_pidfd_info info = { 0 };
	uint64_t wanted;

	if (!dst.addr || size < sizeof(info))
		return -EINVAL;
	TRY(COPY_IN(t, &wanted, dst));
	if (!task_sees(t, pid) || (!pid->task && !(wanted & PIDFD_INFO_EXIT)))
		return -ESRCH;
	if (pid->task)
		describe(pid->task, t, &info);
	else
		info = (struct abi_pidfd_info){ PIDFD_INFO_EXIT, .exit_status = pid->exit_status };
	TRY(COPY_OUT(t, dst, &info));
	return copy_zeroes_out(t, gptr_add(dst, sizeof(info)), size - sizeof(info));
}

static int open_namespace(struct task *t, const struct task *target, size_t index)
{
	enum ns_kind kind = ns_requests[index].kind;

	if (!target || !target->ns)
		return -ESRCH;
	if (!task_may_inspect(t, target, true))
		return -EACCES;
	return nsfs_open(t, ns_requests[index].for_children ? task_ns_for_children(target, kind)
							    : task_ns(target, kind));
}

static long pidfd_ioctl(struct file *f, struct task *t, unsigned request, gptr arg)
{
	size_t index = request - _IO(PIDFD_IOCTL_TYPE, 1);

	if (_IOC_TYPE(request) == PIDFD_IOCTL_TYPE && _IOC_NR(request) == PIDFD_IOCTL_INFO)
		return info_out(t, pidfd_pid(f), arg, _IOC_SIZE(request));
	if (index >= ARRAY_SIZE(ns_requests))
		return -ENOTTY;
	return arg.addr ? -EINVAL : open_namespace(t, pidfd_pid(f)->task, index);
}

static void pidfd_fdinfo(struct file *f, struct writer *out)
{
	const struct pid *pid = pidfd_pid(f);
	const struct pid_ns *ns = task_pid_ns(task_current());
	pid_t nr = pid->task ? pid_nr(pid, ns) : -1;

	writer_printf(out, "Pid:\t%d\nNSpid:\t%d", nr, nr);
	for (unsigned level = ns->level + 1; nr > 0 && level <= pid->level; level++)
		writer_printf(out, "\t%d", pid->numbers[level].nr);
	writer_text(out, "\n");
}

static void pidfd_release(struct file *f)
{
	pid_put(f->data);
}

extern const struct object_type pidfd_object;

static const struct file_ops pidfd_ops = {
	.poll = pidfd_poll,
	.ioctl = pidfd_ioctl,
	.fdinfo = pidfd_fdinfo,
	.release = pidfd_release,
	.object = &pidfd_object,
};

/* Descriptors for the same pid show the same inode number, which no other pid ever has. */
static int pidfd_path(const struct pid *pid, struct path *ret)
{
	static const struct inode_ops no_ops;
	SCOPED(inode) struct inode *inode = NEW(struct inode);

	if (!inode)
		return -ENOMEM;
	inode_init(inode, superblock_pseudo(PSEUDO_PID), &no_ops,
		   &(struct inode_spec){ .mode = S_IRWXU });
	inode->attr.ino = pid->serial;
	return path_pseudo(inode, "anon_inode:[pidfd]", ret);
}

int pidfd_create(struct pid *pid, unsigned flags, struct file **ret)
{
	SCOPED(path) struct path path = { 0 };

	TRY(pidfd_path(pid, &path));
	TRY(file_pseudo(&path, &pidfd_ops, pid, O_RDWR, ret));
	(*ret)->flags |= flags;
	(*ret)->waitq = &pid_get(pid)->exited;
	return 0;
}

struct pid *pidfd_pid(const struct file *f)
{
	return f->ops == &pidfd_ops ? f->data : NULL;
}

static int pidfd_save(struct saver *s, void *f)
{
	if (!pid_ns_contains(saver_container(s)->pid_ns, pid_ns_of(pidfd_pid(f))))
		return save_refuse(s, "a pidfd of a process in another container");
	file_save_head(s, f);
	save_pid(s, pidfd_pid(f));
	return file_save_body(s, f);
}

static int pidfd_load(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_pseudo(l, PSEUDO_PID, &f));
	struct pid *pid = load_pid(l);

	TRY(load_require(l, pid, "it names no process"));
	f->ops = &pidfd_ops;
	f->data = pid_get(pid);
	f->waitq = &pid->exited;
	*ret = MOVE(f);
	return 0;
}

OBJECT_TYPE(pidfd_object) = PLAIN_FILE_OBJECT("pidfd", pidfd_save, pidfd_load);

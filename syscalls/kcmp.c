/* kcmp(2): whether two tasks share something. */
#include <linux/kcmp.h>

#include "sentry/fs/epoll.h"
#include "sentry/vfs/fdtable.h"
#include "syscalls/process.h"

/* 0 if they are the same; else 1 or 2, in an order that is stable. */
static int order(const void *a, const void *b)
{
	uint64_t first = object_rank(a), second = object_rank(b);

	return (first < second) | (first > second) << 1;
}

static int order_files(const struct file *a, const struct file *b)
{
	return a && b ? order(a, b) : -EBADF;
}

static struct file *file_of(const struct task *t, uint64_t fd)
{
	return t->files ? fd_peek(t->files, (int)fd) : NULL;
}

static int order_watched(struct task *t, struct task *a, struct task *b, uint64_t fd, gptr src)
{
	struct abi_kcmp_epoll_slot slot;
	struct file *instance, *watched;

	TRY(COPY_IN(t, &slot, src));
	instance = file_of(b, slot.epoll_fd);
	if (!file_of(a, fd) || !instance)
		return -EBADF;
	if (!epoll_of(instance))
		return -EINVAL;
	watched = epoll_watched_file(epoll_of(instance), slot.fd, slot.nth);
	return watched ? order(file_of(a, fd), watched) : -ENOENT;
}

SYSCALL(kcmp)
{
	SCOPED(task) struct task *a = task_find(task_pid_ns(t), ARG_INT(0));
	SCOPED(task) struct task *b = task_find(task_pid_ns(t), ARG_INT(1));

	if (!a || !b)
		return -ESRCH;
	if (!task_may_inspect(t, a, false) || !task_may_inspect(t, b, false))
		return -EPERM;
	switch (ARG_INT(2)) {
	case KCMP_FILE:
		return order_files(file_of(a, ARG_ULONG(3)), file_of(b, ARG_ULONG(4)));
	case KCMP_VM:
		return order(a->mm, b->mm);
	case KCMP_FILES:
		return order(a->files, b->files);
	case KCMP_FS:
		return order(a->fs, b->fs);
	case KCMP_SIGHAND:
		return order(a->process->sighand, b->process->sighand);
	case KCMP_IO:
		return 0; /* no task has an I/O context, and Linux counts two such as the same */
	case KCMP_SYSVSEM:
		return order(a->sem_undo, b->sem_undo);
	case KCMP_EPOLL_TFD:
		return order_watched(t, a, b, ARG_ULONG(3), ARG_PTR(4));
	default:
		return -EINVAL;
	}
}

#include "sentry/kernel/task.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/policy.h"
#include "syscalls/path.h"

#define INOTIFY_BITS                                                                               \
	(IN_ALL_EVENTS | IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED | IN_ONLYDIR | IN_DONT_FOLLOW |   \
	 IN_EXCL_UNLINK | IN_MASK_ADD | IN_MASK_CREATE | IN_ISDIR | IN_ONESHOT)

static long create(struct task *t, unsigned flags)
{
	SCOPED(file) struct file *f = NULL;

	if (flags & ~(IN_CLOEXEC | IN_NONBLOCK))
		return -EINVAL;
	TRY(inotify_create(flags, &f));
	return file_out(t, f, flags & IN_CLOEXEC);
}

SYSCALL(inotify_init)
{
	return create(t, 0);
}

SYSCALL(inotify_init1)
{
	return create(t, ARG_UINT(0));
}

SYSCALL(inotify_add_watch)
{
	uint32_t mask = ARG_UINT(2);

	if (!mask || (mask & ~INOTIFY_BITS))
		return -EINVAL;
	FILE_ARG(f, ARG_INT(0));
	if (!file_is_inotify(f) || ((mask & IN_MASK_ADD) && (mask & IN_MASK_CREATE)))
		return -EINVAL;
	unsigned flags = (mask & IN_DONT_FOLLOW ? 0 : LOOKUP_FOLLOW) |
			 (mask & IN_ONLYDIR ? LOOKUP_DIRECTORY : 0);

	FOUND_ARG(path, AT_FDCWD, ARG_PTR(1), flags);
	TRY(vfs_access(&path, t->cred, MAY_READ));
	TRY(policy_check(&path, MAY_READ));
	return inotify_watch(f, path_inode(&path), mask);
}

SYSCALL(inotify_rm_watch)
{
	FILE_ARG(f, ARG_INT(0));
	return file_is_inotify(f) ? inotify_unwatch(f, ARG_INT(1)) : -EINVAL;
}

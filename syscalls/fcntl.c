/* fcntl and flock, and the requests of ioctl that any file answers. */
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "sentry/abi/file.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/run.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/landlock.h"
#include "sentry/vfs/locks.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/owner.h"
#include "syscalls/path.h"

#define SETTABLE_FLAGS (O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME)

static long duplicate_from(struct task *t, struct file *f, unsigned lowest, bool cloexec)
{
	uint64_t limit = task_rlimit(t, RLIMIT_NOFILE);

	if (lowest >= MIN(limit, (uint64_t)FD_MAX))
		return -EINVAL;
	int fd = TRY(fd_reserve(t->files, (int)lowest, limit));

	fd_install(t->files, fd, f, cloexec);
	return fd;
}

static int set_flags(struct task *t, struct file *f, int fd, unsigned flags)
{
	if ((flags & ~f->flags & O_NOATIME) && !inode_owner_or_capable(f->inode, t->cred))
		return -EPERM;
	if ((flags & O_DIRECT) && !file_has_storage(f) && !S_ISFIFO(f->inode->attr.mode))
		return -EINVAL;
	if ((flags & ~f->flags & O_ASYNC) && f->ops->begin_async)
		TRY(f->ops->begin_async(f));
	if ((flags ^ f->flags) & O_ASYNC)
		TRY(file_set_async(f, fd, flags & O_ASYNC));
	f->flags = (f->flags & ~SETTABLE_FLAGS) | (flags & SETTABLE_FLAGS);
	return 0;
}

static int64_t lock_origin(struct file *f, int whence)
{
	if (whence == SEEK_SET || whence == SEEK_CUR)
		return whence == SEEK_SET ? 0 : f->pos;
	if (whence != SEEK_END)
		return -EINVAL;
	TRY(dentry_refresh(f->path.dentry));
	return f->inode->attr.size;
}

static int lock_range_of(struct file *f, const struct abi_flock *lock, struct lock_request *ret)
{
	int64_t start;

	if (__builtin_add_overflow(TRY(lock_origin(f, lock->whence)), lock->start, &start))
		return -EOVERFLOW;
	if (start < 0 || (lock->len < 0 && start + lock->len < 0))
		return -EINVAL;
	if (lock->len > 0 && lock->len - 1 > INT64_MAX - start)
		return -EOVERFLOW;
	ret->start = lock->len < 0 ? start + lock->len : start;
	ret->last = lock->len < 0 ? start - 1 : lock->len ? start + lock->len - 1 : INT64_MAX;
	return 0;
}

static int lock_request_of(struct task *t, struct file *f, const struct abi_flock *lock,
			   enum lock_kind kind, struct lock_request *ret)
{
	*ret = (struct lock_request){ .kind = kind, .type = lock->type, .pid = t->process->pid };
	ret->owner = kind == LOCK_OFD ? (const void *)f : t->files;
	TRY(lock_range_of(f, lock, ret));
	if (lock->type != F_RDLCK && lock->type != F_WRLCK && lock->type != F_UNLCK)
		return -EINVAL;
	return kind == LOCK_OFD && lock->pid ? -EINVAL : 0;
}

static int get_lock(struct task *t, struct file *f, gptr arg, enum lock_kind kind)
{
	struct abi_flock lock;
	struct lock_request wanted;

	TRY(COPY_IN(t, &lock, arg));
	if (kind == LOCK_POSIX && lock.type == F_UNLCK)
		return -EINVAL;
	TRY(lock_request_of(t, f, &lock, kind, &wanted));
	const struct lock_request *held = locks_test(f->inode, &wanted);

	lock.type = (int16_t)(held ? held->type : F_UNLCK);
	if (held) {
		lock.whence = SEEK_SET;
		lock.start = held->start;
		lock.len = held->last == INT64_MAX ? 0 : held->last - held->start + 1;
		lock.pid = held->kind == LOCK_OFD ? -1 : task_sees(t, held->pid);
	}
	return COPY_OUT(t, arg, &lock);
}

static int set_lock(struct task *t, struct file *f, const struct sys_args *args,
		    enum lock_kind kind, bool wait)
{
	struct abi_flock lock;
	struct lock_request wanted;

	TRY(COPY_IN(t, &lock, ARG_PTR(2)));
	TRY(lock_request_of(t, f, &lock, kind, &wanted));
	if ((lock.type == F_RDLCK && !f->readable) || (lock.type == F_WRLCK && !f->writable))
		return -EBADF;
	TRY(locks_set(f->inode, &wanted, wait));
	if (kind == LOCK_OFD || fd_peek(t->files, ARG_INT(0)) == f)
		return 0;
	/* Another thread closed the descriptor meanwhile, so nothing would release the lock. */
	locks_release(f->inode, t->files);
	return -EBADF;
}

static int set_owner(struct task *t, struct file *f, struct abi_owner owner)
{
	struct pid *pid = owner.pid ? pid_find(task_pid_ns(t), owner.pid) : NULL;

	if (owner.type != F_OWNER_TID && owner.type != F_OWNER_PID && owner.type != F_OWNER_PGRP)
		return -EINVAL;
	return owner.pid && !pid ? -ESRCH : file_set_owner(f, pid, owner.type);
}

/* A negative number names a process group. */
static int set_owner_by_number(struct task *t, struct file *f, int who)
{
	if (who == INT_MIN)
		return -EINVAL;
	return set_owner(t, f,
			 (struct abi_owner){ who < 0 ? F_OWNER_PGRP : F_OWNER_PID, abs(who) });
}

static struct abi_owner owner_of(struct task *t, const struct file *f)
{
	const struct file_owner *owner = f->owner;

	if (!owner)
		return (struct abi_owner){ F_OWNER_TID, 0 };
	const struct pid *pid = owner->pid;
	bool exists = pid && (owner->type == F_OWNER_PGRP ? pid->group != NULL : pid->task != NULL);

	return (struct abi_owner){ owner->type, exists ? task_sees(t, pid) : 0 };
}

static int owner_number(struct task *t, const struct file *f)
{
	struct abi_owner owner = owner_of(t, f);

	return owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid;
}

static int set_signal(struct file *f, int signal)
{
	if (signal && !signal_valid(signal))
		return -EINVAL;
	TRY(file_owner_prepare(f));
	f->owner->signal = signal;
	return 0;
}

static long other_command(struct file *f, int command, uint64_t arg)
{
	long result = f->ops->fcntl ? f->ops->fcntl(f, command, arg) : -EINVAL;
	bool for_pipes = command == F_GETPIPE_SZ || command == F_SETPIPE_SZ;

	return for_pipes && !S_ISFIFO(f->inode->attr.mode) ? -EBADF : result;
}

static long signalling_command(struct task *t, struct file *f, const struct sys_args *args)
{
	struct abi_owner owner = owner_of(t, f);

	switch (ARG_INT(1)) {
	case F_GETOWN:
		return task_literal_result(t, owner_number(t, f));
	case F_SETOWN:
		return set_owner_by_number(t, f, ARG_INT(2));
	case F_GETOWN_EX:
		return COPY_OUT(t, ARG_PTR(2), &owner);
	case F_SETOWN_EX:
		TRY(COPY_IN(t, &owner, ARG_PTR(2)));
		return set_owner(t, f, owner);
	case F_GETSIG:
		return f->owner ? f->owner->signal : 0;
	case F_SETSIG:
		return set_signal(f, ARG_INT(2));
	case F_GETLEASE:
		return lease_get(f);
	case F_SETLEASE:
		return lease_set(f, ARG_INT(0), ARG_INT(2), t->cred);
	case F_NOTIFY:
		return dnotify_set(f, t->files, ARG_INT(0), ARG_UINT(2));
	default:
		return other_command(f, ARG_INT(1), ARG_ULONG(2));
	}
}

static long file_command(struct task *t, struct file *f, const struct sys_args *args)
{
	int command = ARG_INT(1);

	switch (command) {
	case F_SETFL:
		return set_flags(t, f, ARG_INT(0), ARG_UINT(2));
	case F_GETLK:
		return get_lock(t, f, ARG_PTR(2), LOCK_POSIX);
	case F_OFD_GETLK:
		return get_lock(t, f, ARG_PTR(2), LOCK_OFD);
	case F_SETLK:
	case F_SETLKW:
		return set_lock(t, f, args, LOCK_POSIX, command == F_SETLKW);
	case F_OFD_SETLK:
	case F_OFD_SETLKW:
		return set_lock(t, f, args, LOCK_OFD, command == F_OFD_SETLKW);
	default:
		return signalling_command(t, f, args);
	}
}

SYSCALL(fcntl)
{
	SCOPED(file) struct file *f = NULL;
	int fd = ARG_INT(0), command = ARG_INT(1);

	TRY(fd_lookup_any(t->files, fd, &f));
	switch (command) {
	case F_DUPFD:
	case F_DUPFD_CLOEXEC:
		return duplicate_from(t, f, ARG_UINT(2), command == F_DUPFD_CLOEXEC);
	case ABI_F_DUPFD_QUERY:
		return fd_peek(t->files, ARG_INT(2)) ? fd_peek(t->files, ARG_INT(2)) == f : -EBADF;
	case ABI_F_CREATED_QUERY:
		return f->created;
	case F_GETFD:
		return t->files->slots[fd].cloexec ? FD_CLOEXEC : 0;
	case F_SETFD:
		t->files->slots[fd].cloexec = ARG_INT(2) & FD_CLOEXEC;
		return 0;
	case F_GETFL:
		return f->flags;
	default:
		return file_is_path(f) ? -EBADF : file_command(t, f, args);
	}
}

SYSCALL(flock)
{
	int operation = ARG_INT(1) & ~LOCK_NB;
	int type = operation == LOCK_SH ? F_RDLCK : operation == LOCK_EX ? F_WRLCK : F_UNLCK;

	if (operation & LOCK_MAND)
		return 0; /* Linux accepts and ignores these. */
	if (type == F_UNLCK && operation != LOCK_UN)
		return -EINVAL;
	FILE_ARG(f, ARG_INT(0));
	if (type != F_UNLCK && !f->readable && !f->writable)
		return -EBADF;
	struct lock_request wanted = { LOCK_FLOCK, type, 0, INT64_MAX, f, t->process->pid };

	return locks_set(f->inode, &wanted, !(ARG_INT(1) & LOCK_NB));
}

static int int_out(struct task *t, gptr dst, int64_t value)
{
	return COPY_OUT(t, dst, &(int){ (int)value });
}

static long driver_ioctl(struct task *t, struct file *f, unsigned request, gptr arg)
{
	if ((f->landlock_denied & LANDLOCK_IOCTL_DEV) && S_ISCHR(f->inode->attr.mode))
		return -EACCES;
	return f->ops->ioctl ? f->ops->ioctl(f, t, request, arg) : -ENOTTY;
}

static long bytes_ready(struct task *t, struct file *f, gptr arg)
{
	if (file_is_inotify(f))
		return int_out(t, arg, (int64_t)inotify_bytes_queued(f));
	if (!inode_is_regular(f->inode))
		return driver_ioctl(t, f, FIONREAD, arg);
	TRY(dentry_refresh(f->path.dentry));
	return int_out(t, arg, f->inode->attr.size - f->pos);
}

static long bytes_used(struct task *t, struct file *f, gptr arg)
{
	if (!inode_is_regular(f->inode) && !inode_is_dir(f->inode))
		return -ENOTTY;
	TRY(dentry_refresh(f->path.dentry));
	return COPY_OUT(t, arg, &(int64_t){ f->inode->attr.blocks * S_BLKSIZE });
}

static long inode_flags(struct task *t, struct file *f, unsigned request, gptr arg)
{
	unsigned flags = TRY(vfs_get_flags(&f->path));

	if (request == FS_IOC_GETFLAGS)
		return COPY_OUT(t, arg, &flags);
	TRY(COPY_IN(t, &flags, arg));
	return vfs_set_flags(&f->path, t->cred, flags);
}

/* No file system here shares blocks between files. */
static long clone_contents(struct task *t, const struct file *f, int source_fd)
{
	FILE_ARG(source, source_fd);
	return source->inode->sb == f->inode->sb ? -EOPNOTSUPP : -EXDEV;
}

static long switch_flag(struct task *t, struct file *f, const struct sys_args *args, unsigned flag)
{
	int on;

	TRY(COPY_IN(t, &on, ARG_PTR(2)));
	if (flag == O_ASYNC && on && !file_can_signal(f))
		return -ENOTTY;
	return set_flags(t, f, ARG_INT(0), on ? f->flags | flag : f->flags & ~flag);
}

/* Sockets have requests of their own for what F_SETOWN and F_GETOWN do. */
static long socket_owner(struct task *t, struct file *f, unsigned request, gptr arg)
{
	int who;

	if (!S_ISSOCK(f->inode->attr.mode))
		return driver_ioctl(t, f, request, arg);
	if (request == FIOGETOWN || request == SIOCGPGRP)
		return int_out(t, arg, owner_number(t, f));
	TRY(COPY_IN(t, &who, arg));
	return set_owner_by_number(t, f, who);
}

SYSCALL(ioctl)
{
	unsigned request = ARG_UINT(1);

	FILE_ARG(f, ARG_INT(0));
	switch (request) {
	case FIOCLEX:
	case FIONCLEX:
		t->files->slots[ARG_INT(0)].cloexec = request == FIOCLEX;
		return 0;
	case FIONBIO:
		return switch_flag(t, f, args, O_NONBLOCK);
	case FIOASYNC:
		return switch_flag(t, f, args, O_ASYNC);
	case FIONREAD:
		return bytes_ready(t, f, ARG_PTR(2));
	case FIOQSIZE:
		return bytes_used(t, f, ARG_PTR(2));
	case FIGETBSZ:
		return int_out(t, ARG_PTR(2), f->inode->attr.blksize);
	case FS_IOC_GETFLAGS:
	case FS_IOC_SETFLAGS:
		return inode_flags(t, f, request, ARG_PTR(2));
	case FICLONE:
		return clone_contents(t, f, ARG_INT(2));
	case FIOSETOWN:
	case FIOGETOWN:
	case SIOCSPGRP:
	case SIOCGPGRP:
		return socket_owner(t, f, request, ARG_PTR(2));
	default:
		return driver_ioctl(t, f, request, ARG_PTR(2));
	}
}

/* Changing a file's mode, owner, times and flags. */
#include <linux/fs.h>

#include "sentry/abi/file.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "syscalls/path.h"

static long change_mode(struct task *t, const struct path *path, mode_t mode)
{
	return vfs_setattr(path, t->cred, &(struct attr_change){ .mask = ATTR_MODE, .mode = mode });
}

static long chmod_at(struct task *t, int dirfd, gptr text, mode_t mode, unsigned flags)
{
	SCOPED(path) struct path path = { 0 };

	TRY(path_at_in(t, dirfd, text, flags, &path));
	return change_mode(t, &path, mode);
}

SYSCALL(chmod)
{
	return chmod_at(t, AT_FDCWD, ARG_PTR(0), ARG_UINT(1), 0);
}

SYSCALL(fchmodat)
{
	return chmod_at(t, ARG_INT(0), ARG_PTR(1), ARG_UINT(2), 0);
}

SYSCALL(fchmodat2)
{
	return chmod_at(t, ARG_INT(0), ARG_PTR(1), ARG_UINT(2), ARG_UINT(3));
}

SYSCALL(fchmod)
{
	FILE_ARG(f, ARG_INT(0));
	return change_mode(t, &f->path, ARG_UINT(1));
}

static long change_owner(struct task *t, const struct path *path, uid_t guest_uid, gid_t guest_gid)
{
	uid_t uid = uid_from_guest(t->cred->user_ns, guest_uid);
	gid_t gid = gid_from_guest(t->cred->user_ns, guest_gid);

	if ((uid == ID_INVALID && guest_uid != ID_INVALID) ||
	    (gid == ID_INVALID && guest_gid != ID_INVALID))
		return -EINVAL;
	return vfs_chown(path, t->cred, uid, gid);
}

static long chown_at(struct task *t, int dirfd, gptr text, uid_t uid, gid_t gid, unsigned flags)
{
	SCOPED(path) struct path path = { 0 };

	TRY(path_at_in(t, dirfd, text, flags, &path));
	return change_owner(t, &path, uid, gid);
}

SYSCALL(chown)
{
	return chown_at(t, AT_FDCWD, ARG_PTR(0), ARG_UINT(1), ARG_UINT(2), 0);
}

SYSCALL(lchown)
{
	return chown_at(t, AT_FDCWD, ARG_PTR(0), ARG_UINT(1), ARG_UINT(2), AT_SYMLINK_NOFOLLOW);
}

SYSCALL(fchownat)
{
	return chown_at(t, ARG_INT(0), ARG_PTR(1), ARG_UINT(2), ARG_UINT(3), ARG_UINT(4));
}

SYSCALL(fchown)
{
	FILE_ARG(f, ARG_INT(0));
	return change_owner(t, &f->path, ARG_UINT(1), ARG_UINT(2));
}

struct times {
	struct abi_timespec atime, mtime;
};

static const struct times both_now = { { .nsec = UTIME_NOW }, { .nsec = UTIME_NOW } };

static int time_mask(struct abi_timespec time, int given, int now)
{
	if (time.nsec == UTIME_OMIT || time.nsec == UTIME_NOW)
		return time.nsec == UTIME_NOW ? given | now : 0;
	return time.nsec >= 0 && time.nsec < NS_PER_SEC ? given : -EINVAL;
}

static long change_times(struct task *t, const struct path *path, const struct times *times)
{
	struct attr_change change = { .atime = times->atime, .mtime = times->mtime };

	change.mask = TRY(time_mask(times->atime, ATTR_ATIME, ATTR_ATIME_NOW)) |
		      TRY(time_mask(times->mtime, ATTR_MTIME, ATTR_MTIME_NOW));
	return vfs_setattr(path, t->cred, &change);
}

/* A null name stands for the descriptor itself. */
static long utimes_at(struct task *t, int dirfd, gptr text, const struct times *times,
		      unsigned flags)
{
	SCOPED(path) struct path path = { 0 };

	if (text.addr || dirfd == AT_FDCWD) {
		TRY(path_at_in(t, dirfd, text, flags, &path));
		return change_times(t, &path, times);
	}
	if (flags)
		return -EINVAL;
	FILE_ARG(f, dirfd);
	return change_times(t, &f->path, times);
}

SYSCALL(utimensat)
{
	struct times times = both_now;

	if (ARG_PTR(2).addr)
		TRY(COPY_IN(t, &times, ARG_PTR(2)));
	if (times.atime.nsec == UTIME_OMIT && times.mtime.nsec == UTIME_OMIT)
		return 0;
	return utimes_at(t, ARG_INT(0), ARG_PTR(1), &times, ARG_UINT(3));
}

static int timespec_of(struct abi_timeval time, struct abi_timespec *ret)
{
	if (time.usec < 0 || time.usec >= NS_PER_SEC / NS_PER_US)
		return -EINVAL;
	*ret = (struct abi_timespec){ time.sec, time.usec * NS_PER_US };
	return 0;
}

static long futimes_at(struct task *t, int dirfd, gptr text, gptr source)
{
	struct times times = both_now;
	struct abi_timeval given[2];

	if (source.addr) {
		TRY(COPY_IN(t, &given, source));
		TRY(timespec_of(given[0], &times.atime));
		TRY(timespec_of(given[1], &times.mtime));
	}
	return utimes_at(t, dirfd, text, &times, 0);
}

SYSCALL(futimesat)
{
	return futimes_at(t, ARG_INT(0), ARG_PTR(1), ARG_PTR(2));
}

SYSCALL(utimes)
{
	return futimes_at(t, AT_FDCWD, ARG_PTR(0), ARG_PTR(1));
}

SYSCALL(utime)
{
	struct times times = both_now;
	int64_t seconds[2];

	if (ARG_PTR(1).addr) {
		TRY(COPY_IN(t, &seconds, ARG_PTR(1)));
		times = (struct times){ { .sec = seconds[0] }, { .sec = seconds[1] } };
	}
	return utimes_at(t, AT_FDCWD, ARG_PTR(0), &times, 0);
}

static const struct {
	uint64_t xflag;
	unsigned flag;
} xflags[] = {
	{ FS_XFLAG_IMMUTABLE, FS_IMMUTABLE_FL },
	{ FS_XFLAG_APPEND, FS_APPEND_FL },
	{ FS_XFLAG_NOATIME, FS_NOATIME_FL },
	{ FS_XFLAG_NODUMP, FS_NODUMP_FL },
};

static int flags_owner_in(struct task *t, const struct sys_args *args, struct path *ret)
{
	if (!ARG_ULONG(1) && ARG_UINT(4) == AT_EMPTY_PATH)
		TRY(dirfd_in(t, ARG_INT(0), ret));
	else
		TRY(path_at_in(t, ARG_INT(0), ARG_PTR(1), ARG_UINT(4), ret));
	return vfs_get_flags(ret) < 0 ? -EOPNOTSUPP : 0;
}

SYSCALL(file_getattr)
{
	SCOPED(path) struct path path = { 0 };
	struct abi_file_attr attr = { 0 };

	TRY(versioned_check(sizeof(attr), ARG_ULONG(3)));
	TRY(flags_owner_in(t, args, &path));
	for (size_t i = 0; i < ARRAY_SIZE(xflags); i++)
		attr.xflags |= vfs_get_flags(&path) & xflags[i].flag ? xflags[i].xflag : 0;
	TRY(COPY_OUT(t, ARG_PTR(2), &attr));
	return copy_zeroes_out(t, gptr_add(ARG_PTR(2), sizeof(attr)), ARG_ULONG(3) - sizeof(attr));
}

SYSCALL(file_setattr)
{
	SCOPED(path) struct path path = { 0 };
	struct abi_file_attr attr;
	unsigned flags = 0;

	TRY(versioned_in(t, &attr, sizeof(attr), sizeof(attr), ARG_PTR(2), ARG_ULONG(3)));
	TRY(flags_owner_in(t, args, &path));
	for (size_t i = 0; i < ARRAY_SIZE(xflags); i++) {
		flags |= attr.xflags & xflags[i].xflag ? xflags[i].flag : 0;
		attr.xflags &= ~xflags[i].xflag;
	}
	if (attr.xflags || attr.extent_size || attr.project || attr.cow_extent_size)
		return -EOPNOTSUPP;
	return vfs_set_flags(&path, t->cred, flags);
}

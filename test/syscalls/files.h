/* What the tests of files, names and mounts share. */
#pragma once

#include <sched.h>

#include "test/syscalls/harness.h"

enum {
	ALICE = 1001,
	BOB = 1002,
	/* Calls that are newer than Debian 12's headers. */
	NR_CACHESTAT = 451,
	NR_FCHMODAT2 = 452,
	NR_STATMOUNT = 457,
	NR_LISTMOUNT = 458,
	NR_SETXATTRAT = 463,
	NR_GETXATTRAT = 464,
	NR_LISTXATTRAT = 465,
	NR_REMOVEXATTRAT = 466,
	NR_OPEN_TREE_ATTR = 467,
	NR_FILE_GETATTR = 468,
	NR_FILE_SETATTR = 469,
};

static inline struct stat stat_of(const char *path)
{
	struct stat st;

	OK(lstat(path, &st));
	return st;
}

static inline struct stat stat_of_fd(int fd)
{
	struct stat st;

	OK(fstat(fd, &st));
	return st;
}

static inline mode_t mode_of(const char *path)
{
	return stat_of(path).st_mode & ALLPERMS;
}

static inline bool exists(const char *path)
{
	return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static inline char *target_of(const char *link)
{
	char target[PATH_MAX];

	return format("%.*s", (int)OK(readlink(link, target, sizeof(target))), target);
}

static inline char *path_of_fd(int fd)
{
	return target_of(format("/proc/self/fd/%d", fd));
}

static inline char *working_directory(void)
{
	char path[PATH_MAX];

	OK(syscall(SYS_getcwd, path, sizeof(path)));
	return format("%s", path);
}

/* A name of `len` letters. */
static inline char *long_name(int len)
{
	return format("%0*d", len, 0);
}

/* Becomes root of new user and mount namespaces, in which mounting is allowed. */
static inline void enter_mount_namespace(void)
{
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
		SKIP("user namespaces are not available");
	write_text(OK(open("/proc/self/setgroups", O_WRONLY)), "deny");
	write_text(OK(open("/proc/self/uid_map", O_WRONLY)), "0 0 1");
	write_text(OK(open("/proc/self/gid_map", O_WRONLY)), "0 0 1");
}

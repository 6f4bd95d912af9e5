#include "runtime/container/mounter.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "lib/fd.h"

enum {
	LINKS_MAX = 40,
	RESOLVE_ATTEMPTS = 128,
	RESTRICTIONS = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC,
};

_Static_assert(RESTRICTIONS == (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
				MOUNT_ATTR_NOEXEC),
	       "both sets of flags use the same bits");

int mounter_clone(int dir, const char *path, bool recursive)
{
	unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH;

	return (int)errno_result(open_tree(dir, path, flags | (recursive ? AT_RECURSIVE : 0)));
}

static int new_mount(const char *type, const char *option, const char *value)
{
	SCOPED(fd) int context = (int)TRY(errno_result(fsopen(type, FSOPEN_CLOEXEC)));

	if (value)
		TRY(errno_result(fsconfig(context, FSCONFIG_SET_STRING, option, value, 0)));
	TRY(errno_result(fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0)));
	return (int)errno_result(
		fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV));
}

int mounter_tmpfs(const char *size)
{
	return new_mount("tmpfs", "size", size);
}

int mounter_proc(void)
{
	return new_mount("proc", "subset", "pid");
}

int mounter_whole_proc(void)
{
	return new_mount("proc", NULL, NULL);
}

int mounter_attach(int mount, int dir, const char *name)
{
	return (int)errno_result(move_mount(mount, "", dir, name,
					    MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH));
}

/* Before Linux 5.12. It misses the mounts below, where the gofer still refuses by itself. */
static int remount(int fd, uint64_t flags)
{
	char path[sizeof("/proc/self/fd/") + 16];
	struct statvfs fs;

	TRY(errno_result(fstatvfs(fd, &fs)));
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	flags |= MS_REMOUNT | MS_BIND | (fs.f_flag & RESTRICTIONS);
	return (int)errno_result(mount(NULL, path, NULL, flags, NULL));
}

int mounter_restrict(int mount, uint64_t flags, bool recursive)
{
	struct mount_attr attr = { .attr_set = flags & RESTRICTIONS };
	unsigned where = AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0);

	if (!attr.attr_set || mount_setattr(mount, "", where, &attr, sizeof(attr)) == 0)
		return 0;
	return errno == ENOSYS ? remount(mount, attr.attr_set) : -errno;
}

int open_in_root(int root, const char *path, int flags)
{
	struct open_how how = { .flags = (uint64_t)(O_PATH | O_CLOEXEC | flags),
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	long fd = -EAGAIN;

	/* Any rename or mount on the host, while ".." is crossed, makes Linux give up. */
	for (int i = 0; i < RESOLVE_ATTEMPTS && fd == -EAGAIN; i++)
		fd = errno_result(syscall(SYS_openat2, root, path, &how, sizeof(how)));
	return (int)fd;
}

struct making {
	struct arena *arena;
	int root;
	unsigned links;
};

static int make_path(struct making *m, const char *path, bool directory);

/* Where a dangling link leads, or NULL if `name` is no link. */
static const char *link_target(struct arena *a, int dir, const char *dir_path, const char *name)
{
	char target[PATH_MAX];
	int len = (int)readlinkat(dir, name, target, sizeof(target));

	return len <= 0 ? NULL
			: arena_printf(a, "%s/%.*s", *target == '/' ? "" : dir_path, len, target);
}

static int make_last(struct making *m, const char *path, bool directory)
{
	const char *slash = strrchr(path, '/');
	const char *parent = arena_text(m->arena, path, (size_t)(slash - path));
	SCOPED(fd) int dir = TRY(make_path(m, *parent ? parent : "/", true));
	const char *target = link_target(m->arena, dir, parent, slash + 1);

	if (target) {
		SCOPED(fd)
		int made = ++m->links > LINKS_MAX ? -ELOOP : make_path(m, target, directory);

		return MIN(made, 0);
	}
	if (!slash[1])
		return 0;
	int result = directory ? mkdirat(dir, slash + 1, 0755)
			       : mknodat(dir, slash + 1, S_IFREG | 0644, 0);

	return result < 0 && errno != EEXIST ? -errno : 0;
}

static int make_path(struct making *m, const char *path, bool directory)
{
	int fd = open_in_root(m->root, path, 0);

	if (fd != -ENOENT || !strcmp(path, "/"))
		return fd;
	TRY(make_last(m, path, directory));
	return open_in_root(m->root, path, 0);
}

int make_in_root(struct arena *a, int root, const char *path, bool directory)
{
	return make_path(&(struct making){ a, root }, path, directory);
}

static int is_directory(int fd)
{
	struct stat st;

	TRY(errno_result(fstat(fd, &st)));
	return S_ISDIR(st.st_mode);
}

int mounter_attach_in_root(struct arena *a, int mount, int root, const char *path)
{
	bool directory = TRY(is_directory(mount));
	SCOPED(fd) int point = TRY(make_in_root(a, root, path, directory));

	if (TRY(is_directory(point)) != directory)
		return -ENOTDIR;
	return mounter_attach(mount, point, "");
}

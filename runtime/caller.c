#include "runtime/caller.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/error.h"
#include "runtime/files.h"

bool caller_is_host_root(struct arena *a)
{
	char *map;

	return geteuid() == 0 && (read_text(a, AT_FDCWD, "/proc/self/uid_map", &map) < 0 ||
				  strstr(map, " 4294967295"));
}

int caller_private_dir(struct arena *a, const char *parent, const char **ret)
{
	return caller_private_dir_named(a, arena_printf(a, "%s/redoubt", parent), ret);
}

int caller_private_dir_named(struct arena *a, const char *stem, const char **ret)
{
	/* Unlike getuid(), this is not 0 for everyone who has entered a user namespace since. */
	const char *path = arena_printf(a, "%s-%lu", stem, getauxval(AT_EUID));
	struct stat st;

	if (mkdir(path, 0700) < 0 && errno != EEXIST)
		return error_system(-errno, "mkdir %s", path);
	TRY_LIBC(lstat(path, &st), "stat %s", path);
	if (!S_ISDIR(st.st_mode) || st.st_uid != geteuid() || (st.st_mode & (S_IRWXG | S_IRWXO)))
		return error_set(-EACCES, "%s is not a private directory of this user's", path);
	*ret = path;
	return 0;
}

/* After su(1), the variable may still name another user's. */
static const char *runtime_dir(void)
{
	const char *path = getenv("XDG_RUNTIME_DIR");
	struct stat st;

	return path && *path == '/' && stat(path, &st) == 0 && st.st_uid == geteuid() ? path : NULL;
}

int caller_state_root(struct arena *a, const char **ret)
{
	const char *dir = caller_is_host_root(a) ? NULL : runtime_dir();

	/* Like /run it is emptied at boot, and unlike /tmp it is seldom shown to a guest. */
	if (!dir && geteuid() != 0)
		return TRY_IN(caller_private_dir(a, "/dev/shm", ret), "--root");
	*ret = arena_printf(a, "%s/redoubt", dir ?: "/run");
	return 0;
}

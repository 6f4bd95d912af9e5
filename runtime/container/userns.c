#include "runtime/container/userns.h"

#include <sched.h>
#include <unistd.h>

#include "lib/error.h"
#include "runtime/files.h"

int userns_become_root(void)
{
	if (geteuid() == 0)
		return 0;
	SCOPED(arena) struct arena scratch = { 0 };
	const char *uid_map = arena_printf(&scratch, "0 %u 1", geteuid());
	const char *gid_map = arena_printf(&scratch, "0 %u 1", getegid());

	TRY_LIBC(unshare(CLONE_NEWUSER), "without root a user namespace is needed");
	TRY_AS(write_setting(AT_FDCWD, "/proc/self/setgroups", "deny"), "map the user namespace");
	TRY_AS(write_setting(AT_FDCWD, "/proc/self/uid_map", uid_map), "map the user namespace");
	return TRY_AS(write_setting(AT_FDCWD, "/proc/self/gid_map", gid_map),
		      "map the user namespace");
}

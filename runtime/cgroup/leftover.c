#include "runtime/cgroup/leftover.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/fd.h"

/* Nobody else has a use for a sticky directory that cannot be written. */
#define MARK (S_IFDIR | S_ISVTX | 0555)

static bool has_mark(int dir, const char *path)
{
	struct stat st;

	return fstatat(dir, path, &st, AT_EMPTY_PATH) == 0 && st.st_mode == MARK;
}

/* Any user can take the lock, so it counts only with the mark. */
bool leftover_claim(int dir)
{
	if (flock(dir, LOCK_EX | LOCK_NB) < 0 && has_mark(dir, ""))
		return false;
	fchmod(dir, MARK & ALLPERMS);
	return true;
}

void leftover_mark(const char *path)
{
	chmod(path, MARK & ALLPERMS);
}

bool leftover_is_marked(const char *path)
{
	return has_mark(AT_FDCWD, path);
}

bool leftover_lingers(const char *path)
{
	if (!leftover_is_marked(path))
		return false;
	SCOPED(fd) int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0 || !has_mark(dir, ""))
		return false;
	return !leftover_claim(dir) || (leftover_exists(dir) && rmdir(path) < 0);
}

bool leftover_exists(int dir)
{
	return fstatat(dir, "cgroup.procs", &(struct stat){ 0 }, 0) == 0;
}

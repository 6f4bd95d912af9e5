#include "runtime/cgroup/live.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/error.h"
#include "lib/fd.h"
#include "runtime/files.h"

enum {
	FREEZE_ATTEMPTS = 16, /* about thirteen seconds in all */
	PID_LIST_MAX = 64 << 20,
	FIRST_FREEZE_DELAY_US = 200,
};

static bool has_file(struct arena *a, const char *dir, const char *file)
{
	return access(arena_printf(a, "%s/%s", dir, file), F_OK) == 0;
}

struct cgroup cgroup_adopt(struct arena *a, const string_list *dirs)
{
	static const char *const telltales[CGROUP_UNIFIED] = {
		[CGROUP_MEMORY] = "memory.limit_in_bytes",
		[CGROUP_CPU] = "cpu.shares",
		[CGROUP_CPUACCT] = "cpuacct.usage",
		[CGROUP_PIDS] = "pids.max",
		[CGROUP_FREEZER] = "freezer.state",
		[CGROUP_CPUSET] = "cpuset.cpus",
		[CGROUP_BLKIO] = "blkio.reset_stats",
		[CGROUP_HUGETLB] = "hugetlb.2MB.limit_in_bytes",
	};
	struct cgroup cg = { 0 };

	FOR_EACH(dir, *dirs) {
		if (has_file(a, *dir, "cgroup.controllers")) {
			cg.dirs[CGROUP_UNIFIED] = *dir;
			cg.v2 = dirs->count == 1;
			continue;
		}
		for (size_t which = 0; which < ARRAY_SIZE(telltales); which++) {
			if (!cg.dirs[which] && telltales[which] &&
			    has_file(a, *dir, telltales[which]))
				cg.dirs[which] = *dir;
		}
	}
	return cg;
}

const char *cgroup_dir(const struct cgroup *cg, enum cgroup_hierarchy which)
{
	return cg->dirs[cg->v2 ? CGROUP_UNIFIED : which];
}

const char *cgroup_read(struct arena *a, const char *dir, const char *file)
{
	char *text;

	if (!dir || read_text(a, AT_FDCWD, arena_printf(a, "%s/%s", dir, file), &text) < 0)
		return "";
	return text;
}

uint64_t cgroup_value_of(const char *text, const char *key)
{
	size_t len = strlen(key);

	for (const char *line = text; *line; line += *line == '\n') {
		if (!strncmp(line, key, len) && line[len] == ' ')
			return strtoull(line + len, NULL, 10);
		line = strchrnul(line, '\n');
	}
	return 0;
}

static int set(struct arena *a, const char *dir, const char *file, const char *value)
{
	const char *path = arena_printf(a, "%s/%s", dir, file);

	return TRY_AS(write_setting(AT_FDCWD, path, value), "write \"%s\" to %s", value, path);
}

/* The unified freezer comes first, since what it has frozen can still be killed. */
static int set_frozen(struct arena *a, const struct cgroup *cg, bool frozen)
{
	if (cg->dirs[CGROUP_UNIFIED])
		return set(a, cg->dirs[CGROUP_UNIFIED], "cgroup.freeze", frozen ? "1" : "0");
	if (cg->dirs[CGROUP_FREEZER])
		return set(a, cg->dirs[CGROUP_FREEZER], "freezer.state",
			   frozen ? "FROZEN" : "THAWED");
	return error_set(-EOPNOTSUPP, "the container has no cgroup that can be frozen");
}

bool cgroup_frozen(struct arena *a, const struct cgroup *cg)
{
	const char *unified = cg->dirs[CGROUP_UNIFIED];

	if (unified)
		return cgroup_value_of(cgroup_read(a, unified, "cgroup.events"), "frozen");
	return !strcmp(cgroup_read(a, cg->dirs[CGROUP_FREEZER], "freezer.state"), "FROZEN");
}

bool cgroup_told_to_freeze(struct arena *a, const struct cgroup *cg)
{
	const char *unified = cg->dirs[CGROUP_UNIFIED];

	if (unified)
		return *cgroup_read(a, unified, "cgroup.freeze") == '1';
	return *cgroup_read(a, cg->dirs[CGROUP_FREEZER], "freezer.self_freezing") == '1';
}

int cgroup_freeze(struct arena *a, const struct cgroup *cg)
{
	for (int i = 0; i < FREEZE_ATTEMPTS; i++) {
		/* Version 1 misses a task that was being forked, and must be told again. */
		TRY(set_frozen(a, cg, true));
		usleep(FIRST_FREEZE_DELAY_US << i);
		if (cgroup_frozen(a, cg))
			return 0;
	}
	TRY(cgroup_thaw(a, cg));
	return error_set(-ETIMEDOUT, "unable to freeze");
}

int cgroup_thaw(struct arena *a, const struct cgroup *cg)
{
	return set_frozen(a, cg, false);
}

int cgroup_join_freezer(struct arena *a, const struct cgroup *cg, pid_t pid)
{
	const char *dir = cg->dirs[CGROUP_UNIFIED] ?: cg->dirs[CGROUP_FREEZER];
	int result = dir ? set(a, dir, "cgroup.procs", arena_printf(a, "%d", pid)) : 0;

	return result == -ESRCH ? 0 : result;
}

/* What was unset before has to be unset in so many words. */
static struct oci_resources undoing(const struct oci_resources *old,
				    const struct oci_resources *wanted)
{
	struct oci_resources back = *old;

	back.memory.limit = old->memory.limit ?: -!!wanted->memory.limit;
	back.memory.swap = old->memory.swap ?: -!!wanted->memory.swap;
	back.cpu.quota = old->cpu.quota ?: -!!wanted->cpu.quota;
	back.pids.limit = old->pids.limit ?: -!!wanted->pids.limit;
	return back;
}

int cgroup_change(struct arena *a, const struct cgroup *cg, const struct oci_resources *old,
		  const struct oci_resources *wanted)
{
	struct oci_resources back = undoing(old, wanted);
	int result = cgroup_set_limits(a, cg, wanted);

	if (result == 0)
		return 0;
	const char *reason = arena_printf(a, "%s", error_message());

	IGNORE(cgroup_set_limits(a, cg, &back));
	return error_set(result, "%s", reason);
}

int cgroup_processes(struct arena *a, const char *dir, string_list *ret)
{
	const char *path = arena_printf(a, "%s/cgroup.procs", dir);
	SCOPED(fd) int fd = TRY_LIBC(open(path, O_RDONLY | O_CLOEXEC), "open %s", path);
	char *text;

	TRY_AS(arena_read(a, fd, PID_LIST_MAX, &text), "read %s", path);
	*ret = arena_split(a, text, '\n');
	return 0;
}

static int move_all(struct arena *a, const char *from, const char *to)
{
	string_list pids;

	TRY(cgroup_processes(a, from, &pids));
	FOR_EACH(pid, pids) {
		int result = set(a, to, "cgroup.procs", *pid);

		TRY(result == -ESRCH ? 0 : result);
	}
	return 0;
}

/*
 * They are frozen meanwhile, so that none leaves a child behind. The freezer is no list of them:
 * the gofer of a pod's paused member is in another container's.
 */
int cgroup_fill_cpuset(struct arena *a, const struct cgroup *cg)
{
	const char *whole = cg->dirs[CGROUP_PIDS] ?: cg->dirs[CGROUP_FREEZER];
	bool paused = cgroup_frozen(a, cg);

	TRY(cgroup_freeze(a, cg));
	int result = move_all(a, whole, cg->dirs[CGROUP_CPUSET]);

	return paused ? result : cgroup_thaw(a, cg) ?: result;
}

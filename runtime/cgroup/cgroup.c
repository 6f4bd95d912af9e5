#include "runtime/cgroup/cgroup.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "lib/error.h"
#include "lib/log.h"
#include "runtime/files.h"

#define CGROUP_MOUNTS "/sys/fs/cgroup"

enum {
	MAKE_ATTEMPTS = 8,
	REMOVE_ATTEMPTS = 12,
	FIRST_REMOVE_DELAY_US = 250,
};

static const char *const hierarchy_names[CGROUP_HIERARCHIES] = {
	"memory", "cpu", "cpuacct", "pids", "freezer", "cpuset", "unified",
};

static bool is_mounted(const char *path, long magic)
{
	struct statfs fs;

	return statfs(path, &fs) == 0 && fs.f_type == magic;
}

static bool lists_hierarchy(struct arena *a, const char *controllers, enum cgroup_hierarchy which)
{
	string_list names = arena_split(a, controllers, ',');

	FOR_EACH(name, names) {
		if (!strcmp(*name, hierarchy_names[which]))
			return true;
	}
	return which == CGROUP_UNIFIED && !names.count;
}

/* The caller's own cgroup. In a container the mount may show nothing above that. */
static const char *own_cgroup(struct arena *a, const char *mount, enum cgroup_hierarchy which)
{
	char *text;

	if (read_text(a, AT_FDCWD, "/proc/self/cgroup", &text) < 0)
		return "/";
	for (char *path; (path = strsep(&text, "\n"));) {
		strsep(&path, ":");
		const char *controllers = strsep(&path, ":");

		if (path && lists_hierarchy(a, controllers, which))
			return access(arena_printf(a, "%s%s", mount, path), F_OK) ? "/" : path;
	}
	return "/";
}

/* a-b.slice:prefix:name is /a.slice/a-b.slice/prefix-name.scope. */
static int systemd_path(struct arena *a, const char *given, const char **ret)
{
	char *name = arena_printf(a, "%s", given);
	const char *slice = strsep(&name, ":");
	const char *prefix = strsep(&name, ":");
	const char *path = "";

	if (!name || strpbrk(name, ":/"))
		return error_set(-EINVAL, "expected \"slice:prefix:name\", found \"%s\"", given);
	slice = *slice ? slice : "system.slice";
	for (const char *dash = slice; (dash = strchr(dash + 1, '-'));)
		path = arena_printf(a, "%s/%.*s.slice", path, (int)(dash - slice), slice);
	*ret = arena_printf(a, "%s/%s/%s-%s.scope", path, strcmp(slice, "-.slice") ? slice : "",
			    prefix, name);
	log_warning("--systemd-cgroup: %s is made directly, without telling systemd", *ret);
	return 0;
}

/* A new v1 cpuset takes no process until it has processors and memory. */
static int inherit_cpuset(struct arena *a, const char *dir)
{
	static const char *const files[] = { "cpuset.cpus", "cpuset.mems" };

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		char *value;

		TRY(read_text(a, AT_FDCWD, arena_printf(a, "%s/../%s", dir, files[i]), &value));
		TRY(write_setting(AT_FDCWD, arena_printf(a, "%s/%s", dir, files[i]), value));
	}
	return 0;
}

/* If a controller cannot be had, setting its limit reports that. */
static void delegate_controllers(struct arena *a, const char *dir)
{
	static const char *const controllers[] = { "+memory", "+cpu", "+pids", "+cpuset" };
	const char *file = arena_printf(a, "%s/cgroup.subtree_control", dir);

	for (size_t i = 0; i < ARRAY_SIZE(controllers); i++)
		IGNORE(write_setting(AT_FDCWD, file, controllers[i]));
}

static int make_dirs(struct arena *a, struct cgroup *cg, enum cgroup_hierarchy which,
		     const char *dir, const char *path)
{
	string_list names = arena_split(a, path, '/');

	FOR_EACH(name, names) {
		if (cg->v2)
			delegate_controllers(a, dir);
		dir = arena_printf(a, "%s/%s", dir, *name);
		int result = (int)errno_result(mkdir(dir, 0755));

		if (result == -EEXIST)
			continue;
		TRY_AS(result, "mkdir %s", dir);
		ARENA_APPEND(a, cg->made, dir);
		if (which == CGROUP_CPUSET)
			TRY_AS(inherit_cpuset(a, dir), "prepare %s", dir);
	}
	cg->dirs[which] = dir;
	return 0;
}

static int make_in(struct arena *a, struct cgroup *cg, enum cgroup_hierarchy which,
		   const char *mount, const char *path)
{
	const char *inner = path_clean(a, "/", path);
	int result = -ENOENT;

	if (!strcmp(inner, "/"))
		return error_set(-EINVAL, "\"%s\" names no cgroup of the container's own", path);
	/* Under v2 a cgroup with processes, as ours is, cannot have children with controllers. */
	if (*path != '/')
		inner = path_clean(a, "/",
				   arena_printf(a, "%s%s%s", own_cgroup(a, mount, which),
						cg->v2 ? "/.." : "", inner));
	/* Another container may remove a parent between two of our steps. */
	for (int i = 0; i < MAKE_ATTEMPTS && result == -ENOENT; i++)
		result = make_dirs(a, cg, which, mount, inner);
	return result;
}

static int make_all(struct arena *a, struct cgroup *cg, const char *path, const struct oci_cpu *cpu)
{
	cg->v2 = is_mounted(CGROUP_MOUNTS, CGROUP2_SUPER_MAGIC);
	if (cg->v2)
		return make_in(a, cg, CGROUP_UNIFIED, CGROUP_MOUNTS, path);
	for (enum cgroup_hierarchy which = 0; which < CGROUP_HIERARCHIES; which++) {
		const char *mount = arena_printf(a, CGROUP_MOUNTS "/%s", hierarchy_names[which]);
		long magic = which == CGROUP_UNIFIED ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC;

		if ((which != CGROUP_CPUSET || cpu->cpus || cpu->mems) && is_mounted(mount, magic))
			TRY(make_in(a, cg, which, mount, path));
	}
	return 0;
}

int cgroup_create(struct arena *a, const struct cgroup_request *request, struct cgroup *cg)
{
	bool limited = cgroup_limits_wanted(request->resources);
	const char *path = request->path && *request->path ? request->path : NULL;

	if (!path && !limited)
		return 0;
	if (path && request->systemd)
		TRY_IN(systemd_path(a, path, &path), "linux.cgroupsPath");
	int result = make_all(a, cg, path ?: request->id, &request->resources->cpu);

	if (request->rootless && !limited && (result == -EACCES || result == -EROFS)) {
		memset(cg->dirs, 0, sizeof(cg->dirs));
		return 0;
	}
	TRY_IN(result, "linux.cgroupsPath");
	return cgroup_set_limits(a, cg, request->resources);
}

int cgroup_enter(struct arena *a, const struct cgroup *cg)
{
	for (enum cgroup_hierarchy which = 0; which < CGROUP_UNIFIED; which++) {
		const char *dir = cg->dirs[which];

		if (dir)
			TRY_AS(write_setting(AT_FDCWD, arena_printf(a, "%s/tasks", dir), "0"),
			       "enter %s", dir);
	}
	return 0;
}

/* A process counts as a member for a moment after it is seen to have exited. */
static int remove_leaf(const char *dir)
{
	for (int i = 0; rmdir(dir) < 0 && errno != ENOENT; i++) {
		if (errno != EBUSY || i == REMOVE_ATTEMPTS)
			return error_system(-errno, "remove %s", dir);
		usleep(FIRST_REMOVE_DELAY_US << i);
	}
	return 0;
}

int cgroup_remove(const string_list *made)
{
	int result = 0;

	for (size_t i = made->count; i--;) {
		if (i + 1 < made->count && path_within(made->at[i + 1], made->at[i]))
			rmdir(made->at[i]);
		else
			result = remove_leaf(made->at[i]) ?: result;
	}
	return result;
}

#include "runtime/cgroup/cgroup.h"

#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "lib/error.h"
#include "lib/log.h"
#include "runtime/cgroup/devices.h"
#include "runtime/cgroup/leftover.h"
#include "runtime/cgroup/scope.h"
#include "runtime/files.h"

#define CGROUP_MOUNTS "/sys/fs/cgroup"

enum {
	LINKS_OF_A_LEAF = 2,
	MAKE_ATTEMPTS = 8,
	REMOVE_ATTEMPTS = 12,
	FIRST_REMOVE_DELAY_US = 250,
};

static const char *const hierarchy_names[CGROUP_HIERARCHIES] = {
	"memory", "cpu",     "cpuacct", "pids",    "freezer", "cpuset",
	"blkio",  "hugetlb", "devices", "systemd", "unified",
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
		if (!strcmp(*name,
			    which == CGROUP_SYSTEMD ? "name=systemd" : hierarchy_names[which]))
			return true;
	}
	return which == CGROUP_UNIFIED && !names.count;
}

static const char *cgroup_of(struct arena *a, const char *process, enum cgroup_hierarchy which)
{
	char *text;

	if (read_text(a, AT_FDCWD, arena_printf(a, "/proc/%s/cgroup", process), &text) < 0)
		return "/";
	for (char *path; (path = strsep(&text, "\n"));) {
		strsep(&path, ":");
		const char *controllers = strsep(&path, ":");

		if (path && lists_hierarchy(a, controllers, which))
			return path;
	}
	return "/";
}

/* The caller's own cgroup. In a container the mount may show nothing above that. */
static const char *own_cgroup(struct arena *a, const char *mount, enum cgroup_hierarchy which)
{
	const char *path = cgroup_of(a, "self", which);

	return access(arena_printf(a, "%s%s", mount, path), F_OK) ? "/" : path;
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
	static const char *const controllers[] = { "memory", "io",   "hugetlb",
						   "cpu",    "pids", "cpuset" };
	const char *file = arena_printf(a, "%s/cgroup.subtree_control", dir);
	char *text;

	if (read_text(a, AT_FDCWD, file, &text) < 0)
		return;
	const char *present = arena_printf(a, " %s ", text);

	for (size_t i = 0; i < ARRAY_SIZE(controllers); i++) {
		if (strstr(present, arena_printf(a, " %s ", controllers[i])))
			continue;
		/* It has processes. The last three would still be taken, and make it threaded. */
		if (write_setting(AT_FDCWD, file, arena_printf(a, "+%s", controllers[i])) == -EBUSY)
			return;
	}
}

/* No id has an @ in it. */
static const char *avoid_leftovers(struct arena *a, struct cgroup *cg, const char *wanted)
{
	const char *dir = wanted;

	for (int n = 1; leftover_lingers(dir); n++) {
		cg->taken = wanted;
		dir = arena_printf(a, "%s@%d", wanted, n);
	}
	return dir;
}

static int make_dirs(struct arena *a, struct cgroup *cg, enum cgroup_hierarchy which,
		     const char *dir, const char *path)
{
	string_list names = arena_split(a, path, '/');

	FOR_EACH(name, names) {
		if (cg->v2)
			delegate_controllers(a, dir);
		dir = avoid_leftovers(a, cg, arena_printf(a, "%s/%s", dir, *name));
		if (cg->journal && access(dir, F_OK) != 0)
			TRY_LIBC(dprintf(cg->journal, "%s\n", dir), "record %s", dir);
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

int cgroup_make_cpuset(struct arena *a, struct cgroup *cg)
{
	const char *mount = CGROUP_MOUNTS "/cpuset", *beside = CGROUP_MOUNTS "/freezer";
	const char *twin = cg->dirs[CGROUP_FREEZER];

	if (!twin || !path_within(twin, beside) || !is_mounted(mount, CGROUP_SUPER_MAGIC))
		return error_set(-EOPNOTSUPP, "the container cannot be given a cpuset");
	return make_in(a, cg, CGROUP_CPUSET, mount, twin + strlen(beside));
}

/* Each hierarchy adds to the time that a start takes, so some are joined only for a reason. */
static bool is_wanted(const struct cgroup *cg, enum cgroup_hierarchy which,
		      const struct cgroup_request *request)
{
	const struct oci_resources *resources = request->resources;

	switch (which) {
	case CGROUP_CPUSET:
		return resources->cpu.cpus || resources->cpu.mems;
	case CGROUP_HUGETLB:
		return resources->hugepage_limits.count;
	case CGROUP_DEVICES:
		return resources->devices.count && !request->rootless;
	case CGROUP_SYSTEMD:
		return cg->scope.unit;
	default:
		return true;
	}
}

static int make_all(struct arena *a, struct cgroup *cg, const char *path,
		    const struct cgroup_request *request)
{
	if (cg->v2)
		return make_in(a, cg, CGROUP_UNIFIED, CGROUP_MOUNTS, path);
	for (enum cgroup_hierarchy which = 0; which < CGROUP_HIERARCHIES; which++) {
		const char *mount = arena_printf(a, CGROUP_MOUNTS "/%s", hierarchy_names[which]);
		long magic = which == CGROUP_UNIFIED ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC;

		if (is_wanted(cg, which, request) && is_mounted(mount, magic))
			TRY(make_in(a, cg, which, mount, path));
	}
	return 0;
}

/* Linux asks for the right to write where the caller's path and the new process's path part. */
static bool may_start_in(struct arena *a, const char *path)
{
	const char *common = cgroup_of(a, "self", CGROUP_UNIFIED);

	while (!path_within(path, common))
		common = path_clean(a, common, "..");
	return access(arena_printf(a, CGROUP_MOUNTS "%s/cgroup.procs", common), W_OK) == 0;
}

static const char *scope_path(struct arena *a, const struct cgroup *cg)
{
	return cgroup_of(a, arena_printf(a, "%d", cg->holder),
			 cg->v2 ? CGROUP_UNIFIED : CGROUP_SYSTEMD);
}

/* Only a scope beside it shows where systemd has the one whose name is `taken`. */
static int start_beside(struct arena *a, const char *name, bool rootless, struct cgroup *cg)
{
	const char *refusal = arena_printf(a, "%s", error_message());

	cgroup_drop(cg);
	TRY(scope_start(a, arena_printf(a, "%s_%d", name, getpid()), rootless, cg));
	const char *ours =
		arena_printf(a, CGROUP_MOUNTS "%s%s", cg->v2 ? "" : "/systemd", scope_path(a, cg));
	const char *theirs = path_clean(a, ours, arena_printf(a, "../%s", cg->taken));

	if (!leftover_is_marked(theirs) && access(theirs, F_OK) == 0)
		return error_set(-EEXIST, "%s", refusal);
	return 0;
}

/* Yields the scope's path. */
static int start_scope(struct arena *a, const struct cgroup_request *request, struct cgroup *cg,
		       const char **path)
{
	const char *name = strpbrk(*path, ":/") ? *path : arena_printf(a, ":redoubt:%s", *path);
	int result = scope_start(a, name, request->rootless, cg);

	TRY(result == -EEXIST ? start_beside(a, name, request->rootless, cg) : result);
	*path = scope_path(a, cg);
	if (!strstr(*path, cg->scope.unit) || strstr(*path, "/../"))
		return error_set(-EIO, "%s is not in this cgroup namespace", cg->scope.unit);
	if (cg->v2 && !may_start_in(a, *path))
		TRY(scope_admit_caller(a, cg->scope.bus));
	return 0;
}

/* The Sentry counts the guest's tasks itself. */
static bool needs_host(const struct oci_resources *resources)
{
	struct oci_resources others = *resources;

	others.pids.limit = 0;
	return cgroup_limits_wanted(&others);
}

/* An ordinary user who names no place gets limits from the systemd of that user. */
static bool uses_systemd(struct arena *a, const struct cgroup_request *request, bool v2,
			 const char *path)
{
	return request->systemd || (request->rootless && v2 && !strpbrk(path, ":/") &&
				    needs_host(request->resources) && scope_user_bus(a));
}

int cgroup_create(struct arena *a, const struct cgroup_request *request, struct cgroup *cg)
{
	bool named = request->path && *request->path;
	const char *path = named ? request->path : request->id;

	if (!named && !request->systemd && !cgroup_limits_wanted(request->resources))
		return 0;
	cg->journal = request->journal;
	cg->v2 = is_mounted(CGROUP_MOUNTS, CGROUP2_SUPER_MAGIC);
	if (uses_systemd(a, request, cg->v2, path))
		TRY_IN(start_scope(a, request, cg, &path), "linux.cgroupsPath");
	int result = make_all(a, cg, path, request);

	if (request->rootless && !needs_host(request->resources) &&
	    (result == -EACCES || result == -EROFS)) {
		memset(cg->dirs, 0, sizeof(cg->dirs));
		return 0;
	}
	TRY_IN(result, "linux.cgroupsPath");
	if (cg->taken)
		log_warning("%s is left over from a deleted container and still in use, so this "
			    "one gets a cgroup beside it",
			    cg->taken);
	TRY(cgroup_set_limits(a, cg, request->resources));
	return request->rootless ? 0 : cgroup_restrict_devices(a, cg, request->resources);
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
static int remove_leaf(const char *dir, int attempts)
{
	if (leftover_lingers(dir))
		return error_system(-EBUSY, "remove %s", dir);
	for (int i = 0; rmdir(dir) < 0 && errno != ENOENT; i++) {
		if (errno != EBUSY || i == attempts)
			return error_system(-errno, "remove %s", dir);
		usleep(FIRST_REMOVE_DELAY_US << i);
	}
	return 0;
}

bool cgroup_made_deepest(const string_list *made, size_t index)
{
	return index + 1 == made->count || !path_within(made->at[index + 1], made->at[index]);
}

static bool has_children(const char *dir)
{
	struct stat st;

	return stat(dir, &st) == 0 && st.st_nlink > LINKS_OF_A_LEAF;
}

/* A `create` that is killed or fails may have got no further than a parent. */
bool cgroup_made_leaf(const string_list *made, size_t index)
{
	return cgroup_made_deepest(made, index) && !has_children(made->at[index]);
}

int cgroup_remove(const string_list *made)
{
	int result = 0;

	for (size_t i = made->count; i--;) {
		if (cgroup_made_leaf(made, i))
			result = remove_leaf(made->at[i], result ? 0 : REMOVE_ATTEMPTS) ?: result;
		else if (rmdir(made->at[i]) < 0 && cgroup_made_deepest(made, i))
			log_warning("%s stays, since another cgroup is in it", made->at[i]);
	}
	return result;
}

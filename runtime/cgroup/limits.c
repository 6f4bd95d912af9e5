/* Writes a container's settings to its cgroup. */
#include <string.h>

#include "lib/error.h"
#include "lib/log.h"
#include "runtime/cgroup/scope.h"
#include "runtime/files.h"

bool cgroup_limits_wanted(const struct oci_resources *resources)
{
	SCOPED(arena) struct arena scratch = { 0 };
	setting_list settings = cgroup_settings(&scratch, false, resources);

	FOR_EACH(setting, settings) {
		if (setting->need == SETTING_REQUIRED)
			return true;
	}
	return false;
}

static int write_to(struct arena *a, const char *dir, const char *file, const char *value)
{
	const char *path = arena_printf(a, "%s/%s", dir, file);

	if (strchr(file, '/') || !strncmp(file, "cgroup.", strlen("cgroup.")))
		return error_set(-EINVAL, "\"%s\" is not a controller's file", file);
	if (!dir)
		return error_set(-ENOENT, "the container has no cgroup with %s", file);
	int result = write_setting(AT_FDCWD, path, value);

	/* ENOENT's own words would make Docker report a missing program. */
	if (result == -ENOENT)
		return error_set(-ENOENT, "this host lacks %s", path);
	return TRY_AS(result, "write \"%s\" to %s", value, path);
}

static int apply(struct arena *a, const struct cgroup *cg, const struct setting *setting)
{
	const char *dir = cg->dirs[setting->hierarchy];
	int result = write_to(a, dir, setting->file, setting->value);

	if (result == -ENOENT && setting->other_file)
		result = write_to(a, dir, setting->other_file, setting->other_value);
	if (setting->need == SETTING_ATTEMPT)
		return 0;
	if (result != -ENOENT)
		return result;
	if (setting->need == SETTING_IF_PRESENT)
		return 0;
	if (strcmp(setting->field, "memory.swap") != 0)
		return -EOPNOTSUPP;
	log_warning("linux.resources.memory.swap is ignored: this host does not count swap");
	return 0;
}

int cgroup_set_limits(struct arena *a, const struct cgroup *cg,
		      const struct oci_resources *resources)
{
	setting_list settings = cgroup_settings(a, cg->v2, resources);

	FOR_EACH(setting, settings)
		TRY_IN(apply(a, cg, setting), "linux.resources.%s", setting->field);
	return cg->scope.unit ? scope_set_limits(a, cg, &settings) : 0;
}

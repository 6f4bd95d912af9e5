/* linux.resources, as what to write to the files of either cgroup version, in order. */
#pragma once

#include "runtime/cgroup/cgroup.h"

enum setting_need {
	SETTING_REQUIRED,
	SETTING_IF_PRESENT, /* it limits nothing, so a host may lack the file */
	SETTING_ATTEMPT,    /* it clears the way for a later one, and may fail */
};

struct setting {
	enum cgroup_hierarchy hierarchy;
	const char *field, *file, *value;
	enum setting_need need;
	const char *other_file, *other_value; /* for a host that lacks `file` */
};

typedef LIST_OF(struct setting) setting_list;

setting_list cgroup_settings(struct arena *a, bool v2, const struct oci_resources *resources);

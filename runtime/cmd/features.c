/* The features document of the OCI runtime specification. */
#include <ctype.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/capability.h>

#include "runtime/cmd/engine.h"

struct cgroup_features {
	bool v1, v2, systemd, systemd_user;
};

struct module_features {
	bool enabled;
	string_list actions, operators, archs;
};

struct linux_features {
	string_list namespaces, capabilities;
	struct cgroup_features cgroup;
	struct module_features seccomp, apparmor, selinux, intel_rdt;
};

struct features {
	const char *version_min, *version_max;
	string_list hooks, mount_options;
	struct linux_features platform;
};

static const struct json_field cgroup_fields[] = {
	JSON_FIELD("v1", struct cgroup_features, v1, JSON_BOOL),
	JSON_FIELD("v2", struct cgroup_features, v2, JSON_BOOL),
	JSON_FIELD("systemd", struct cgroup_features, systemd, JSON_BOOL),
	JSON_FIELD("systemdUser", struct cgroup_features, systemd_user, JSON_BOOL),
	{ 0 },
};

static const struct json_field module_fields[] = {
	JSON_FIELD("enabled", struct module_features, enabled, JSON_BOOL, .always = true),
	JSON_LIST("actions", struct module_features, actions, JSON_STRING),
	JSON_LIST("operators", struct module_features, operators, JSON_STRING),
	JSON_LIST("archs", struct module_features, archs, JSON_STRING),
	{ 0 },
};

#define MODULE(key, member)                                                                        \
	JSON_FIELD(key, struct linux_features, member, JSON_OBJECT, .fields = module_fields,       \
		   .always = true)

static const struct json_field linux_fields[] = {
	JSON_LIST("namespaces", struct linux_features, namespaces, JSON_STRING),
	JSON_LIST("capabilities", struct linux_features, capabilities, JSON_STRING),
	JSON_FIELD("cgroup", struct linux_features, cgroup, JSON_OBJECT, .fields = cgroup_fields),
	MODULE("seccomp", seccomp),
	MODULE("apparmor", apparmor),
	MODULE("selinux", selinux),
	MODULE("intelRdt", intel_rdt),
	{ 0 },
};

static const struct json_field features_fields[] = {
	JSON_FIELD("ociVersionMin", struct features, version_min, JSON_STRING),
	JSON_FIELD("ociVersionMax", struct features, version_max, JSON_STRING),
	JSON_LIST("hooks", struct features, hooks, JSON_STRING),
	JSON_LIST("mountOptions", struct features, mount_options, JSON_STRING),
	JSON_FIELD("linux", struct features, platform, JSON_OBJECT, .fields = linux_fields),
	{ 0 },
};

static string_list names_but(struct arena *a, const struct json_name *names, uint32_t left_out)
{
	string_list list = { 0 };

	for (; names->name; names++) {
		if (names->value != left_out)
			ARENA_APPEND(a, list, names->name);
	}
	return list;
}

static string_list capability_names(struct arena *a)
{
	string_list list = { 0 };

	for (cap_value_t cap = 0; cap <= CAP_LAST_CAP; cap++) {
		char *lower = cap_to_name(cap);
		char *name = arena_printf(a, "%s", lower ?: "");

		cap_free(lower);
		for (char *at = name; *at; at++)
			*at = (char)toupper((unsigned char)*at);
		ARENA_APPEND(a, list, name);
	}
	return list;
}

static struct linux_features describe_linux(struct arena *a)
{
	return (struct linux_features){
		.namespaces = names_but(a, oci_namespace_names, CLONE_NEWTIME),
		.capabilities = capability_names(a),
		.cgroup = { true, true, true, true },
		.seccomp = { true, names_but(a, oci_seccomp_actions, SECCOMP_RET_USER_NOTIF),
			     names_but(a, oci_seccomp_operators, 0),
			     arena_split(a, "SCMP_ARCH_X86_64", ' ') },
	};
}

static int run_features(const struct invocation *call)
{
	struct arena *a = call->arena;
	struct features features = { "1.0.0", OCI_VERSION, .mount_options = plan_mount_options(a),
				     .platform = describe_linux(a) };

	for (const struct json_field *hook = oci_hooks_fields; hook->key; hook++)
		ARENA_APPEND(a, features.hooks, hook->key);
	printf("%s", json_encode(a, features_fields, &features, true));
	return 0;
}

const struct command features_command = {
	"features",
	"",
	"print as JSON what a config may ask for",
	.run = run_features,
};

#include <sched.h>
#include <unistd.h>

#include "runtime/cmd/cli.h"
#include "runtime/files.h"

static const char *bundle = ".";
static bool rootless;

static const struct flag flags[] = {
	{ "bundle", 'b', FLAG_TEXT, &bundle, "DIR", "the bundle, if not the working directory" },
	{ "rootless", 0, FLAG_SWITCH, &rootless, NULL, "for a caller without root" },
	{ 0 },
};

/* As in runc's, the network is the host's: nobody without root could connect a new one. */
static void make_rootless(struct arena *a, struct oci_linux *platform)
{
	FOR_EACH(ns, platform->namespaces) {
		if (ns->type == CLONE_NEWNET)
			ns->type = CLONE_NEWUSER;
	}
	ARENA_APPEND(a, platform->uid_mappings, (struct oci_id_mapping){ 0, geteuid(), 1 });
	ARENA_APPEND(a, platform->gid_mappings, (struct oci_id_mapping){ 0, getegid(), 1 });
}

static int run_spec(const struct invocation *call)
{
	const char *path = arena_printf(call->arena, "%s/" OCI_CONFIG_NAME, bundle);
	struct oci_config config;

	oci_config_default(call->arena, &config);
	if (rootless)
		make_rootless(call->arena, &config.platform);
	int result = write_new_file(
		AT_FDCWD, path, json_encode(call->arena, oci_config_fields, &config, true), 0666);

	if (result == -EEXIST)
		return error_set(result, "File " OCI_CONFIG_NAME " exists. Remove it first");
	return TRY_AS(result, "write %s", path);
}

const struct command spec_command = {
	"spec", "[FLAGS]", "write a config.json to start from", flags, 0, 0, .run = run_spec,
};

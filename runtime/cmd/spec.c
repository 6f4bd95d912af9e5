#include "runtime/cmd/cli.h"
#include "runtime/files.h"

static const char *bundle = ".";

static const struct flag flags[] = {
	{ "bundle", 'b', FLAG_TEXT, &bundle, "DIR", "the bundle, if not the working directory" },
	{ 0 },
};

static int run_spec(const struct invocation *call)
{
	const char *path = arena_printf(call->arena, "%s/" OCI_CONFIG_NAME, bundle);
	struct oci_config config;

	oci_config_default(call->arena, &config);
	int result = write_new_file(
		AT_FDCWD, path, json_encode(call->arena, oci_config_fields, &config, true), 0666);

	if (result == -EEXIST)
		return error_set(result, "File " OCI_CONFIG_NAME " exists. Remove it first");
	return TRY_AS(result, "write %s", path);
}

const struct command spec_command = {
	"spec", "[--bundle DIR]", "write a config.json to start from", flags, 0, 0, .run = run_spec,
};

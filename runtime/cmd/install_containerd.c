#include "runtime/cmd/install_containerd.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/error.h"
#include "lib/log.h"
#include "lib/toml.h"
#include "runtime/cmd/config_file.h"
#include "runtime/files.h"

#define SHIM "containerd-shim-redoubt-v1"

/* Where each version of the configuration keeps its handlers. Paths here are divided by spaces. */
static const char *const sections[] = {
	[1] = "plugins cri containerd",
	[2] = "plugins io.containerd.grpc.v1.cri containerd",
	[3] = "plugins io.containerd.cri.v1.runtime containerd",
	[4] = "plugins io.containerd.cri.v1.runtime containerd",
};

struct document {
	struct arena *arena;
	struct config_file file;
	const char *text;
	toml_entries old;
	unsigned long version;
};

static int load(struct arena *a, const char *path, struct document *d)
{
	*d = (struct document){ a };
	TRY(config_file_load(a, path, &d->file));
	d->text = d->file.text;
	return toml_parse(a, reader_of(d->text, strlen(d->text)), &d->old);
}

static int save(const struct document *d)
{
	if (!strcmp(d->text, d->file.text))
		return false;
	TRY(config_file_replace(d->arena, &d->file, d->text));
	return true;
}

static string_list at_top(const struct document *d, const char *keys)
{
	return arena_split(d->arena, keys, ' ');
}

static string_list in_section(const struct document *d, const char *keys)
{
	return at_top(d, arena_printf(d->arena, "%s %s", sections[d->version], keys));
}

/* Empty if it was not there. */
static string_list old_values(const struct document *d, string_list path)
{
	const struct toml_entry *entry = toml_find(&d->old, path);

	return entry ? entry->values : (string_list){ 0 };
}

static const char *old_value(const struct document *d, string_list path)
{
	string_list values = old_values(d, path);

	return values.count ? values.at[0] : "";
}

static int set_text(struct document *d, string_list path, const char *text)
{
	if (!strcmp(old_value(d, path), text))
		return 0;
	return toml_set(d->arena, &d->text, path, toml_quote(d->arena, text));
}

/* A file without a version is of the first, unless it is empty and we can choose. */
static int settle_version(struct document *d)
{
	const char *given = old_value(d, at_top(d, "version"));
	char *end;

	if (!*given) {
		d->version = d->old.count ? 1 : 2;
		return d->old.count ? 0 : toml_set(d->arena, &d->text, at_top(d, "version"), "2");
	}
	d->version = strtoul(given, &end, 10);
	if (*end || !d->version || d->version >= ARRAY_SIZE(sections))
		return error_set(-EINVAL, "version %s is unknown; add the handler by hand", given);
	return 0;
}

/* For containerd 1, a table of handlers replaces the built-in one, and runc would be lost. */
static int keep_runc(struct document *d)
{
	if (d->version >= 3 || toml_find_below(&d->old, in_section(d, "runtimes")))
		return 0;
	return set_text(d, in_section(d, "runtimes runc runtime_type"), "io.containerd.runc.v2");
}

static int add_handler(struct document *d)
{
	string_list annotations = in_section(d, "runtimes redoubt pod_annotations");

	TRY(keep_runc(d));
	TRY(set_text(d, in_section(d, "runtimes redoubt runtime_type"),
		     "io.containerd.redoubt.v1"));
	if (toml_find(&d->old, annotations))
		return 0;
	return toml_set(d->arena, &d->text, annotations, "[\"dev.redoubt.*\"]");
}

/* containerd looks for a shim on its PATH, which is usually the one that systemd gives. */
static int point_to_shim(struct document *d, const char *shim)
{
	string_list key = in_section(d, "runtimes redoubt runtime_path");
	bool on_path = !strcmp(shim, "/usr/bin/" SHIM) || !strcmp(shim, "/usr/local/bin/" SHIM);

	return on_path && !*old_value(d, key) ? 0 : set_text(d, key, shim);
}

static int set_policy_in(struct arena *a, const char *path, const char *policy)
{
	struct document options;

	TRY(load(a, path, &options));
	TRY(set_text(&options, at_top(&options, "policy"), policy));
	return save(&options);
}

/* containerd 1.6 passes on no option but ConfigPath, so a policy beside it would be lost silently.
 */
static int set_policy(struct document *d, const char *policy)
{
	string_list key = in_section(d, "runtimes redoubt options ConfigPath");
	const char *path = old_value(d, key);

	if (!*path && toml_find_below(&d->old, in_section(d, "runtimes redoubt options"))) {
		if (d->version >= 3)
			return set_text(d, in_section(d, "runtimes redoubt options policy"),
					policy);
		return error_set(-EINVAL, "move the handler's options to a file, and name that in "
					  "ConfigPath: containerd 1.6 passes on no others");
	}
	path = *path ? path : path_clean(d->arena, d->file.path, "../redoubt.toml");
	TRY(set_text(d, key, path));
	return TRY_IN(set_policy_in(d->arena, path, policy), "%s", path);
}

/* The shim never sees these, so it cannot refuse to start without them. */
static int check_no_policy_is_lost(const struct document *d)
{
	string_list keys = at_top(d, "policy policy_dir policy-dir");

	if (!*old_value(d, in_section(d, "runtimes redoubt options ConfigPath")))
		return 0;
	FOR_EACH(key, keys) {
		const char *path = arena_printf(d->arena, "runtimes redoubt options %s", *key);

		if (toml_find(&d->old, in_section(d, path)))
			return error_set(-EINVAL,
					 "containerd drops the option %s beside ConfigPath; move "
					 "it to that file",
					 *key);
	}
	return 0;
}

static void warn_of_obstacles(const struct document *d, const char *shim)
{
	string_list disabled = old_values(d, at_top(d, "disabled_plugins"));

	FOR_EACH(plugin, disabled) {
		if (!strcmp(*plugin, "cri") || strstr(*plugin, ".cri"))
			log_warning("Kubernetes needs %s, which is in disabled_plugins", *plugin);
	}
	if (d->version < 3 && old_values(d, at_top(d, "imports")).count)
		log_warning("under containerd 1, an imported file that sets anything for the CRI "
			    "plugin hides the handler");
	if (access(shim, X_OK) < 0)
		log_warning("%s is missing; use `make install`", shim);
}

int register_with_containerd(struct arena *a, const char *path, const char *program,
			     const char *policy)
{
	const char *shim = path_clean(a, program, "../" SHIM);
	struct document config;

	TRY(load(a, path, &config));
	TRY(settle_version(&config));
	TRY(check_no_policy_is_lost(&config));
	TRY(add_handler(&config));
	TRY(point_to_shim(&config, shim));
	bool options_changed = policy && TRY(set_policy(&config, policy));

	warn_of_obstacles(&config, shim);
	return TRY(save(&config)) || options_changed;
}

#include "runtime/shim/options.h"

#include <ctype.h>
#include <string.h>

#include "lib/error.h"
#include "lib/fd.h"
#include "lib/json.h"
#include "lib/toml.h"
#include "runtime/files.h"

#define DEFAULT_FILE "/etc/containerd/redoubt.toml"
#define DEFAULT_ROOT "/run/containerd/redoubt"
#define SAVED_FILE "%s/redoubt-options.json"

enum {
	SAVED_VERSION = 1
};

struct saved {
	uint32_t version;
	struct options options;
};

static const struct json_field saved_fields[] = {
	JSON_FIELD("version", struct saved, version, JSON_U32, .required = true),
	JSON_FIELD("binary", struct saved, options.binary, JSON_STRING, .required = true),
	JSON_FIELD("root", struct saved, options.root, JSON_STRING, .required = true),
	JSON_LIST("flags", struct saved, options.flags, JSON_STRING),
	{ 0 },
};

struct shim_flags shim_flags;

/* SystemdCgroup, as runc's options are spelled, and systemd_cgroup both give systemd-cgroup. */
static const char *flag_name(struct arena *a, const char *key)
{
	char *name = arena_array(a, 2 * strlen(key) + 1, 1), *end = name;

	for (const unsigned char *at = (const unsigned char *)key; *at; at++) {
		if (end > name && isupper(*at) && islower(at[-1]))
			*end++ = '-';
		*end++ = (char)(*at == '_' ? '-' : tolower(*at));
	}
	return name;
}

static int set_option(struct arena *a, const struct toml_entry *entry, struct options *options)
{
	if (entry->path.count != 1 || entry->kind == TOML_TABLE || entry->kind == TOML_INLINE_TABLE)
		return error_set(-EINVAL, "line %u: options are plain keys, outside of any table",
				 entry->line);
	const char *name = flag_name(a, entry->path.at[0]);

	FOR_EACH(value, entry->values) {
		if (!strcmp(name, "binary") || !strcmp(name, "binary-name"))
			options->binary = *value;
		else if (!strcmp(name, "root"))
			options->root = *value;
		else if (strcmp(name, "type-url") != 0 && strcmp(name, "config-path") != 0)
			ARENA_APPEND(a, options->flags, arena_printf(a, "--%s=%s", name, *value));
	}
	return 0;
}

static int read_table(struct arena *a, const void *text, size_t len, struct options *options)
{
	toml_entries entries;

	TRY(toml_parse(a, reader_of(text, len), &entries));
	FOR_EACH(entry, entries)
		TRY(set_option(a, entry, options));
	return 0;
}

static int read_file(struct arena *a, const char *path, struct options *options)
{
	SCOPED(fd) int fd = TRY_LIBC(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), "%s", path);
	char *text;
	ssize_t len = TRY_AS(arena_read(a, fd, TOML_SIZE_MAX, &text), "%s", path);

	return TRY_IN(read_table(a, text, (size_t)len, options), "%s", path);
}

static int read_default(struct arena *a, struct options *options)
{
	int result = read_file(a, DEFAULT_FILE, options);

	return result == -ENOENT ? 0 : result;
}

static int read_generic(struct arena *a, const GenericOptions *given, struct options *options)
{
	if (!given)
		return error_set(-EINVAL, "malformed");
	if (*given->path)
		return read_file(a, given->path, options);
	if (given->body.len)
		return read_table(a, given->body.data, given->body.len, options);
	/* Of a handler that has no table of options, containerd sends none at all. */
	return error_set(-EINVAL,
			 "the handler has a table of options, but containerd passed on nothing: "
			 "put them in a file and name that in ConfigPath, or remove the table if "
			 "it is empty");
}

/* Clients send these to any shim, for a task's own settings, so they only add to the default. */
static int read_runc(struct arena *a, const RuncOptions *given, struct options *options)
{
	if (!given)
		return error_set(-EINVAL, "malformed");
	TRY(read_default(a, options));
	options->binary = *given->binary ? given->binary : options->binary;
	options->root = *given->root ? given->root : options->root;
	if (given->systemd_cgroup)
		ARENA_APPEND(a, options->flags, "--systemd-cgroup");
	return 0;
}

static int read_any(struct arena *a, const Any *given, struct options *options)
{
	if (!given || !*given->type_url)
		return read_default(a, options);
	if (any_is(given, "runtimeoptions.v1.Options"))
		return read_generic(
			a, message_unpack(a, &generic_options__descriptor, given->value), options);
	if (any_is(given, "containerd.runc.v1.Options"))
		return read_runc(a, message_unpack(a, &runc_options__descriptor, given->value),
				 options);
	return error_set(-EINVAL, "the type %s is unknown", given->type_url);
}

/* The one that was installed with us, or else the one on the PATH. */
static const char *default_binary(struct arena *a)
{
	const char *self;

	if (path_resolve(a, "/proc/self/exe", &self) < 0)
		return "redoubt";
	const char *sibling = path_clean(a, self, "../redoubt");

	return access(sibling, X_OK) == 0 ? sibling : "redoubt";
}

int options_resolve(struct arena *a, const Any *given, struct options *ret)
{
	struct options options = { "", "" };

	TRY_IN(read_any(a, given, &options), "the runtime's options");
	options.binary = *options.binary ? options.binary : default_binary(a);
	options.root = arena_printf(a, "%s/%s", *options.root ? options.root : DEFAULT_ROOT,
				    shim_flags.namespace);
	*ret = options;
	return 0;
}

int options_save(struct arena *a, const char *bundle, const struct options *options)
{
	const struct saved saved = { SAVED_VERSION, *options };
	const char *path = arena_printf(a, SAVED_FILE, bundle);

	return TRY_AS(
		publish_file(a, AT_FDCWD, path, json_encode(a, saved_fields, &saved, false), 0600),
		"write %s", path);
}

int options_restore(struct arena *a, const char *bundle, struct options *ret)
{
	const char *path = arena_printf(a, SAVED_FILE, bundle);
	struct saved saved = { 0 };

	TRY(json_load(a, AT_FDCWD, path, saved_fields, &saved));
	if (saved.version > SAVED_VERSION)
		return error_set(-EINVAL, "%s is of version %u, which is newer than this shim",
				 path, saved.version);
	*ret = saved.options;
	return 0;
}

struct config {
	json_map annotations;
	struct linux_section {
		const char *cgroup;
	} section;
};

int bundle_examine(struct arena *a, const char *bundle, struct bundle_facts *ret)
{
	static const struct json_field section_fields[] = {
		JSON_FIELD("cgroupsPath", struct linux_section, cgroup, JSON_STRING),
		{ 0 },
	};
	static const struct json_field fields[] = {
		JSON_FIELD("annotations", struct config, annotations, JSON_MAP),
		JSON_FIELD("linux", struct config, section, JSON_OBJECT, .fields = section_fields),
		{ 0 },
	};
	struct config config = { 0 };

	TRY(json_load(a, AT_FDCWD, arena_printf(a, "%s/config.json", bundle), fields, &config));
	const char *cgroup = config.section.cgroup ?: "";

	*ret = (struct bundle_facts){ NULL, strstr(cgroup, ".slice:") && !strchr(cgroup, '/') };
	FOR_EACH(pair, config.annotations) {
		if (!strcmp(pair->key, "io.kubernetes.cri.sandbox-id"))
			ret->pod = pair->value;
	}
	return 0;
}

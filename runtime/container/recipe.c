#include "runtime/container/recipe.h"

#include "runtime/files.h"

static const struct json_field grant_fields[] = {
	JSON_FIELD("flag", struct json_pair, key, JSON_STRING, .required = true),
	JSON_FIELD("value", struct json_pair, value, JSON_STRING, .required = true),
	{ 0 },
};

static const struct json_field version_fields[] = {
	JSON_FIELD("version", struct recipe, version, JSON_U32, .required = true),
	{ 0 },
};

static const struct json_field fields[] = {
	JSON_FIELD("version", struct recipe, version, JSON_U32),
	JSON_FIELD("throwaway", struct recipe, throwaway, JSON_BOOL),
	JSON_FIELD("layered", struct recipe, layered, JSON_BOOL),
	JSON_FIELD("disk", struct recipe, disk, JSON_U64),
	JSON_FIELD("audit", struct recipe, audit_file, JSON_STRING),
	JSON_LIST("pinned", struct recipe, pinned_paths, JSON_STRING),
	JSON_LIST("frozen", struct recipe, frozen, JSON_STRING),
	JSON_LIST("grants", struct recipe, grants, JSON_OBJECT, .fields = grant_fields),
	JSON_FIELD("config", struct recipe, config, JSON_OBJECT, .fields = oci_config_fields,
		   .required = true),
	{ 0 },
};

static void add_grants(struct arena *a, const struct policy *policy, json_map *grants)
{
	if (strcmp(policy->origin, "flags") != 0)
		ARENA_APPEND(a, *grants, (struct json_pair){ "--policy", policy->origin });
	FOR_EACH(rule, policy->egress.allow.rules) {
		if (!strcmp(rule->origin, "--allow"))
			ARENA_APPEND(a, *grants, (struct json_pair){ rule->origin, rule->text });
	}
	FOR_EACH(secret, policy->secrets) {
		if (!secret->file)
			ARENA_APPEND(
				a, *grants,
				(struct json_pair){ "--secret",
						    arena_printf(a, "%s@%s", secret->env,
								 secret->hosts.rules.at->text) });
	}
}

int recipe_save(struct arena *a, const struct sandbox_request *request, int state_dir)
{
	struct recipe recipe = { RECIPE_VERSION,  request->throwaway,       request->layered,
				 request->disk,   request->audit_file,      request->pinned_paths,
				 request->frozen, .config = request->config };

	recipe.config.root.path = recipe.config.root.path ?: "";
	FOR_EACH(policy, request->policies)
		add_grants(a, policy, &recipe.grants);
	return TRY_AS(write_new_file(state_dir, RECIPE_FILE, json_encode(a, fields, &recipe, false),
				     0600),
		      "write " RECIPE_FILE);
}

int recipe_load(struct arena *a, int dir, const char *path, struct recipe *ret)
{
	*ret = (struct recipe){ 0 };
	TRY(json_load(a, dir, path, version_fields, ret));
	if (ret->version != RECIPE_VERSION)
		return error_set(-EPROTO, "%s: version %u is not supported", path, ret->version);
	TRY(json_load(a, dir, path, fields, ret));
	if (ret->config.root.path && !*ret->config.root.path)
		ret->config.root.path = NULL;
	return TRY_IN(oci_process_check(&ret->config.process), "%s", path);
}

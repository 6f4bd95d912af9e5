#include "oci/state.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "lib/error.h"

const struct json_name oci_status_names[] = {
	{ "creating", OCI_CREATING }, { "created", OCI_CREATED }, { "running", OCI_RUNNING },
	{ "stopped", OCI_STOPPED },   { "paused", OCI_PAUSED },   { 0 },
};

static const struct json_field host_process_fields[] = {
	JSON_FIELD("pid", struct oci_host_process, pid, JSON_U32, .required = true),
	JSON_FIELD("startTime", struct oci_host_process, start_time, JSON_U64, .required = true),
	{ 0 },
};

static const struct json_field scope_fields[] = {
	JSON_FIELD("unit", struct oci_scope, unit, JSON_STRING, .required = true),
	JSON_FIELD("bus", struct oci_scope, bus, JSON_STRING, .required = true),
	{ 0 },
};

static const struct json_field pod_fields[] = {
	JSON_FIELD("id", struct oci_pod, id, JSON_STRING, .required = true),
	JSON_FIELD("sentry", struct oci_pod, sentry, JSON_OBJECT, .fields = host_process_fields),
	{ 0 },
};

static const struct json_field record_fields[] = {
	JSON_FIELD("version", struct oci_record, version, JSON_U32, .required = true),
	JSON_FIELD("id", struct oci_record, id, JSON_STRING, .required = true),
	JSON_FIELD("bundle", struct oci_record, bundle, JSON_STRING, .required = true),
	JSON_FIELD("rootfs", struct oci_record, rootfs, JSON_STRING),
	JSON_FIELD("created", struct oci_record, created, JSON_STRING, .required = true),
	JSON_FIELD("annotations", struct oci_record, annotations, JSON_MAP),
	JSON_FIELD("sentry", struct oci_record, sentry, JSON_OBJECT, .fields = host_process_fields),
	JSON_FIELD("gofer", struct oci_record, gofer, JSON_OBJECT, .fields = host_process_fields),
	JSON_FIELD("broker", struct oci_record, broker, JSON_OBJECT, .fields = host_process_fields),
	JSON_FIELD("recorder", struct oci_record, recorder, JSON_OBJECT,
		   .fields = host_process_fields),
	JSON_FIELD("watchdog", struct oci_record, watchdog, JSON_OBJECT,
		   .fields = host_process_fields),
	JSON_LIST("auditPaths", struct oci_record, audit_paths, JSON_STRING),
	JSON_LIST("cgroups", struct oci_record, cgroups, JSON_STRING),
	JSON_LIST("cgroupsMade", struct oci_record, cgroups_made, JSON_STRING),
	JSON_FIELD("scope", struct oci_record, scope, JSON_OBJECT, .fields = scope_fields),
	JSON_FIELD("pod", struct oci_record, pod, JSON_OBJECT, .fields = pod_fields),
	JSON_FIELD("resources", struct oci_record, resources, JSON_OBJECT,
		   .fields = oci_resources_fields),
	JSON_FIELD("process", struct oci_record, process, JSON_OBJECT, .fields = oci_process_fields,
		   .required = true),
	JSON_FIELD("hooks", struct oci_record, hooks, JSON_OBJECT, .fields = oci_hooks_fields),
	JSON_LIST("policies", struct oci_record, policies, JSON_OBJECT, .fields = policy_fields),
	{ 0 },
};

const struct json_field oci_state_fields[] = {
	JSON_FIELD("ociVersion", struct oci_state, version, JSON_STRING, .required = true),
	JSON_FIELD("id", struct oci_state, id, JSON_STRING, .required = true),
	JSON_FIELD("pid", struct oci_state, pid, JSON_U32, .always = true),
	JSON_FIELD("status", struct oci_state, status, JSON_NAME, .names = oci_status_names,
		   .required = true),
	JSON_FIELD("bundle", struct oci_state, bundle, JSON_STRING, .required = true),
	JSON_FIELD("rootfs", struct oci_state, rootfs, JSON_STRING),
	JSON_FIELD("created", struct oci_state, created, JSON_STRING),
	JSON_FIELD("annotations", struct oci_state, annotations, JSON_MAP),
	JSON_FIELD("owner", struct oci_state, owner, JSON_STRING, .always = true),
	{ 0 },
};

int oci_record_load(struct arena *a, int dir, const char *path, struct oci_record *ret)
{
	struct oci_record record = { 0 };
	int result = json_load(a, dir, path, record_fields, &record);

	/* The version is written first, so it is known even if what follows is not understood. */
	if (record.version > OCI_RECORD_VERSION)
		return error_set(-EPROTONOSUPPORT, "%s: version: %u was written by a newer redoubt",
				 path, record.version);
	TRY(result);
	*ret = record;
	return 0;
}

const char *oci_record_text(struct arena *a, const struct oci_record *record)
{
	return json_encode(a, record_fields, record, false);
}

struct oci_state oci_state_of(const struct oci_record *record, enum oci_status status)
{
	return (struct oci_state){
		.version = OCI_VERSION,
		.id = record->id,
		.pid = status == OCI_STOPPED ? 0 : record->sentry.pid,
		.status = status,
		.bundle = record->bundle,
		.rootfs = record->rootfs,
		.created = record->created,
		.annotations = record->annotations,
	};
}

int oci_id_check(const char *id)
{
	bool valid = strlen(id) <= NAME_MAX && strcmp(id, ".") != 0 && strcmp(id, "..") != 0;

	if (!*id)
		return error_set(-EINVAL, "container id cannot be empty");
	for (const char *at = id; *at; at++)
		valid = valid && (isalnum((unsigned char)*at) || strchr("_+-.", *at));
	return valid ? 0 : error_set(-EINVAL, "invalid id format: %s", id);
}

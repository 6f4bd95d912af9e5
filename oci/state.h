/*
 * What is remembered of a container between commands, and the state that the specification shows to
 * hooks and users. A record carries the version of its format, and a newer one is refused.
 */
#pragma once

#include "lib/policy.h"
#include "oci/config.h"

enum {
	OCI_RECORD_VERSION = 1
};

enum oci_status {
	OCI_CREATING,
	OCI_CREATED,
	OCI_RUNNING,
	OCI_STOPPED,
	OCI_PAUSED,
};

/* With its start time, a pid names one process for good. */
struct oci_host_process {
	uint32_t pid;
	uint64_t start_time;
};

/* A unit of systemd, and the socket of the bus on which that systemd is. */
struct oci_scope {
	const char *unit, *bus;
};

/* In a member's record, `sentry` is its stand-in, and the Sentry that serves it is here. */
struct oci_pod {
	const char *id; /* of the pod's sandbox; NULL outside a pod */
	struct oci_host_process sentry;
};

struct oci_record {
	uint32_t version;
	const char *id, *bundle, *rootfs, *created;
	json_map annotations;
	struct oci_host_process sentry, gofer, broker, recorder, watchdog;
	string_list audit_paths;
	string_list cgroups;      /* the container's directory in each hierarchy */
	string_list cgroups_made; /* those that are ours to remove, parents first */
	struct oci_scope scope;
	struct oci_pod pod;
	struct oci_resources resources; /* the limits that hold now; no device rules */
	struct oci_process process;
	struct oci_hooks hooks;
	policy_stack policies; /* those that it was made with */
};

struct oci_state {
	const char *version, *id;
	uint32_t pid;
	uint32_t status; /* enum oci_status */
	const char *bundle, *rootfs, *created;
	json_map annotations;
	const char *owner;
};

extern const struct json_field oci_state_fields[];
extern const struct json_name oci_status_names[];

MUST_USE int oci_record_load(struct arena *a, int dir, const char *path, struct oci_record *ret);
const char *oci_record_text(struct arena *a, const struct oci_record *record);

struct oci_state oci_state_of(const struct oci_record *record, enum oci_status status);

/* An id becomes a file name and a cgroup's name. */
MUST_USE int oci_id_check(const char *id);

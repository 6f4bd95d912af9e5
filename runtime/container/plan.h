/*
 * From a config to the plan of a sandbox: what the gofer mounts on the host, and what the Sentry is
 * told. Whatever cannot be honoured is refused or warned of here, before the host is changed.
 */
#pragma once

#include "gofer/proto/broker.h"
#include "lib/policy.h"
#include "oci/config.h"
#include "runtime/container/channel.h"
#include "runtime/container/pod.h"
#include "runtime/container/secrets.h"

#define DEFAULT_DISK GIB(2)

/* The global flags. */
struct runtime_options {
	const char *root, *log, *log_format, *platform;
	const char *policy, *policy_dir, *snapshot_dir;
	bool rootless, debug, systemd_cgroup, strace, allow_metadata, require_named_policy;
};

/* A port of the guest's loopback that the host can reach at `address`. */
struct publication {
	const char *text; /* as it was asked for */
	union broker_address address;
	uint16_t guest_port;
};

struct sandbox_request {
	const struct runtime_options *options;
	struct oci_config config;
	const char *id;
	const char *bundle; /* absolute; relative paths in the config start here */
	const char *origin; /* the config's file, for errors; NULL if it was made in memory */
	struct guest_fds fds;
	struct pod_place pod;
	const struct snapshot *snapshot; /* is loaded in place of the program; or NULL */
	bool saved_terminal;             /* its main process had one */
	bool counts_downtime;            /* on its monotonic clocks */
	uint64_t hold_after;             /* this many calls, for a checkpoint; 0: never */
	bool starts_later;               /* by another command */
	policy_stack policies;
	const char *audit_file;   /* absolute: a log besides the policies' */
	uint64_t timeout_ms;      /* of the main process, or 0 */
	bool kept;                /* a keeper sees to its time */
	bool measured;            /* its CONTROL_EXITED is to tell what it used */
	const char *secrets_from; /* the SECRETS_FILE of a snapshot or a pod, or NULL */
	bool secrets_joined;      /* the pod's broker has its CA already */

	/*
	 * A sandbox of `do` has no state directory unless it is `named`, dies with its caller, and
	 * keeps its changes to the root in a layer of `disk` bytes. With no root.path, it sees the
	 * host's system folders.
	 */
	bool throwaway, named;
	bool layered;       /* any sandbox may have such a layer */
	bool runs_beside;   /* config.process is run beside the snapshot's (beside.h) */
	string_list frozen; /* the folders of runtime/pool/frozen.h that its mounts show */
	uint64_t disk;
	string_list pinned_paths; /* cannot be made, renamed or removed */
	LIST_OF(struct publication) published;
};

/* How one of the Sentry's mounts is made on the host. */
struct host_mount {
	size_t index;       /* in config.mounts */
	const char *source; /* of a bind mount */
	const char *size;   /* of a tmpfs; may be NULL */
	bool recursive;
	bool has_children;
	bool trust; /* TRUST_FOLDER, which the gofer makes */
};

struct plan {
	struct control_boot boot;
	LIST_OF(struct host_mount) host_mounts; /* one for each of boot.mounts */
	const char *rootfs;                     /* absolute; NULL for the host's system folders */
	size_t export_count, store_count;
	LIST_OF(struct access_identity) identities; /* for boot.access */
	bool denies_links;                          /* some denied file has a second name */
	struct guest_secrets secrets;
	string_list configured_env; /* before the secrets' variables were set */
};

/* Errors name the field. */
MUST_USE int plan_sandbox(struct arena *a, const struct sandbox_request *request, struct plan *ret);
MUST_USE int plan_process(struct arena *a, const struct oci_process *process,
			  struct control_process *ret);

/* Parts of plan_sandbox(). */
struct control_limits plan_limits(const struct oci_resources *resources);
void plan_warn_of_resources(const struct oci_resources *resources);
MUST_USE int plan_mounts(struct arena *a, const struct sandbox_request *request, struct plan *plan);

/* The mount options that are not passed on to a file system. */
string_list plan_mount_options(struct arena *a);

/* Puts the file, and the field that the Sentry blames, in front of the error message. */
int plan_blame(int error, enum control_blame blame, const char *origin);

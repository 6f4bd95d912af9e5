/*
 * How the shim was called, and how it calls the runtime.
 *
 * containerd's options are a flat TOML table. `binary` names the runtime, `root` gets containerd's
 * namespace appended, and every other key is one of the runtime's global flags, which the runtime
 * checks itself.
 */
#pragma once

#include "runtime/shim/message.h"

/* Constant once the command line is parsed. */
extern struct shim_flags {
	const char *namespace, *id, *bundle;
	const char *address, *events_socket; /* containerd's */
	bool debug;
} shim_flags;

struct options {
	const char *binary, *root;
	string_list flags;
};

/* `given` may be NULL. Without options, those of /etc/containerd/redoubt.toml hold. */
MUST_USE int options_resolve(struct arena *a, const Any *given, struct options *ret);

/* Kept in the bundle, for the `delete` that follows a shim's death. */
MUST_USE int options_save(struct arena *a, const char *bundle, const struct options *options);
MUST_USE int options_restore(struct arena *a, const char *bundle, struct options *ret);

/* What the shim needs of a bundle's config.json. */
struct bundle_facts {
	const char *pod;     /* NULL outside of one */
	bool systemd_cgroup; /* its path is slice:prefix:name */
};

MUST_USE int bundle_examine(struct arena *a, const char *bundle, struct bundle_facts *ret);

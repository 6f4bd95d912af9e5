/*
 * How the guest comes to trust its sandbox's CA. The gofer makes two files on a tmpfs of its own,
 * and lays one over each system bundle that the root has. The image is not written to.
 */
#pragma once

#include "runtime/container/tree.h"

struct trust_variable {
	const char *name;
	const char *file; /* in TRUST_FOLDER */
};

/* Ends with a row of zeroes. */
extern const struct trust_variable trust_variables[];

/* Mounts TRUST_FOLDER, after all of the config's mounts. Returns the mount, or a bare errno. */
MUST_USE int trust_attach(struct arena *a, const struct plan *plan, const struct host_tree *tree);

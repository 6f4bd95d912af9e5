/*
 * The host's user namespaces.
 *
 * Sentry and gofer share the one that a config asks for, so the host maps every id that they read
 * or set. They are set up with the runtime's rights, and enter it last. A runtime without root has
 * no such rights, and so enters it first.
 */
#pragma once

#include "oci/config.h"

/* All zeroes is none. */
struct userns {
	bool open, entered; /* by the runtime itself */
	int fd;
	uint32_t root_uid, root_gid;   /* as the runtime sees them */
	const char *uid_map, *gid_map; /* as /proc shows them */
};

/*
 * A caller that is not root becomes root of a new namespace, in which its files are root's and it
 * may make namespaces of the other kinds.
 */
MUST_USE int userns_become_root(void);

/* Makes or finds the config's namespace. Errors name the field. */
MUST_USE int userns_open(struct arena *a, const struct oci_config *config, struct userns *ret);
void userns_drop(const struct userns *ns);

/* What the caller makes from now on belongs to the namespace's root. It keeps its capabilities. */
MUST_USE int userns_own_new_files(const struct userns *ns);

/* Each becomes its root. The second can go on changing its mounts, which are copies by then. */
MUST_USE int userns_enter(const struct userns *ns);
MUST_USE int userns_enter_with_mounts(const struct userns *ns);

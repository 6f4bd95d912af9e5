/* The uid_map and gid_map of a process in a new user namespace. Errors name the config's field. */
#pragma once

#include "oci/config.h"

enum id_map_kind {
	ID_MAP_USERS,
	ID_MAP_GROUPS
};

/* Without root, more than the caller's own id takes newuidmap(1) or newgidmap(1). */
MUST_USE int id_map_write(struct arena *a, pid_t pid, enum id_map_kind kind,
			  const oci_id_mappings *mappings);

/* For the caller's own new namespace, in which it can map only the ids that it had. */
MUST_USE int id_map_write_own(struct arena *a, const oci_id_mappings *uids,
			      const oci_id_mappings *gids);

/* The map's text, and what its id 0 is to the caller. It is an error if that has no mapping. */
MUST_USE int id_map_read(struct arena *a, pid_t pid, enum id_map_kind kind, const char **text,
			 uint32_t *root);

/* The guest's first user namespace stands for the host's one that the whole sandbox is in. */
#pragma once

#include "lib/base.h"

/* What it shows as its maps; empty for all ids. The host does the mapping. */
MUST_USE int procfs_set_host_id_maps(const char *uid_map, const char *gid_map);

/* The mount option tmpcopyup: a tmpfs starts with the files that it covers. */
#pragma once

#include "sentry/vfs/vfs.h"

/* Copies all that is below the root of one mount into another's, with owners and modes; but not
 * what the gofer refuses, if the container `has_rules` on files. Yields. */
MUST_USE int copy_up(const struct fs_context *fs, struct mount *from, struct mount *to,
		     bool has_rules);

/*
 * The throwaway layer: a tree that reads as `lower` until it is changed. Changed names and
 * attributes are kept in the heap, and the bytes of changed files in `upper`, a file system in
 * memory. Nothing is ever written to `lower`, and what the guest has not changed follows the host.
 */
#pragma once

#include "sentry/vfs/mount.h"

/*
 * A mount that is attached nowhere. Both layers are directories, attached nowhere and used by
 * nobody else; it takes references of its own. `flags` are MOUNT_ bits. Yields.
 */
MUST_USE int overlay_mount(struct mount *lower, struct mount *upper, unsigned flags,
			   struct mount **ret);

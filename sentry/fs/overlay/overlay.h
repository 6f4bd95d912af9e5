/*
 * The throwaway layer: a tree that reads as `lower` until it is changed. Changed names and
 * attributes are kept in the heap, and the bytes of changed files in `upper`, a file system in
 * memory. Nothing is ever written to `lower`, and what the guest has not changed follows the host.
 */
#pragma once

#include "sentry/vfs/mount.h"

/*
 * A mount that is attached nowhere. So are both layers, to which it takes references of its own.
 * `lower` is a directory or a file; `upper` gets only nameless files, and so may serve several
 * mounts. `flags` are MOUNT_ bits. Yields.
 */
MUST_USE int overlay_mount(struct mount *lower, struct mount *upper, unsigned flags,
			   struct mount **ret);

/* Whether it shows the whole of such a tree, as the functions below need. */
bool mount_is_overlay(const struct mount *m);

/* What has been made so far, such as mount points, does not count as a change. */
void overlay_settle(struct mount *m);

struct overlay_report {
	/* `kind` is 'A' for added, 'C' for changed or 'D' for deleted. May yield. */
	int (*change)(void *context, char kind, const char *path);
	void *context;
};

/* Reports each change, a directory ahead of its names. `at` is the mount's own path. Yields. */
MUST_USE int overlay_diff(struct mount *m, const char *at, const struct overlay_report *report);

/*
 * The file system over a gofer's export: the container's root, or a bind mount.
 *
 * Names are cached, misses too, and checked against the host before each use. Attributes come from
 * fstat() on a cached descriptor and data moves through handed-over ones, so a warm path costs no
 * request. FIFOs, sockets and devices are only names on the host: opening one stays in the sandbox.
 */
#pragma once

#include "sentry/fs/gofer/client.h"
#include "sentry/vfs/mount.h"

/*
 * A mount of the export with this index, attached nowhere; its root is a file if the export is one.
 * `flags` are MOUNT_ bits. Yields.
 */
MUST_USE int gofer_mount(struct gofer *g, unsigned export, unsigned flags, struct mount **ret);

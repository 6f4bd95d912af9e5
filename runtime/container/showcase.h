/*
 * For `cp` and `top`, podman joins the mount namespace of the pid that it watches, and expects the
 * container's files and a /proc there. So under podman both are mounted in the Sentry's namespace.
 * The Sentry's own root is then attached nowhere, and no path leads from it to them.
 */
#pragma once

#include "oci/config.h"
#include "runtime/container/child.h"

bool showcase_wanted(const struct oci_config *config);

/* Once both are jailed, and before the guest runs. A failure is a warning: podman can do without.
 */
void showcase_mount(struct arena *a, const struct oci_config *config, const struct child *sentry,
		    const struct child *gofer);

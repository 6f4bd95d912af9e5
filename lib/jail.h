/* The steps by which a process gives up the host. Each acts on the caller and cannot be undone. */
#pragma once

#include <linux/filter.h>

#include "lib/base.h"

/* Makes an empty, read-only file system the root. The caller has a mount namespace of its own. */
MUST_USE int jail_empty_root(void);

/* Changes it for a copy that is attached nowhere, so that no later mount can cover it. */
MUST_USE int jail_detach_root(void);

/* Keeps the capabilities in the mask (bit n is capability n) and drops the rest from every set. */
MUST_USE int jail_keep_capabilities(uint64_t keep);

/* Sets no_new_privs and installs a compiled NAME_filter on every thread. */
MUST_USE int jail_install_filter(const struct sock_fprog *filter);

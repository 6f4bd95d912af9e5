/*
 * The key from which the CAs of a user's sandboxes are derived (gofer/broker/http/authority.h). The
 * runtime holds it by descriptor and keeps no copy, because the gofer is a fork.
 */
#pragma once

#include "lib/arena.h"

/*
 * A `lasting` key is kept in the user's state folder, where it is made at first use. Otherwise, or
 * if there is no such folder, it is one for this sandbox alone. The descriptor is above 2.
 */
MUST_USE int host_key_open(struct arena *a, bool lasting);

/* The PEM certificate of a lineage's CA. The broker's program makes it, since that has OpenSSL. */
MUST_USE int host_key_certify(struct arena *a, int key, const char *lineage, const char **ret);

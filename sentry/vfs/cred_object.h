/* Credentials in a snapshot. They come back with no capability that the restorer does not give. */
#pragma once

#include "sentry/snapshot/object.h"

extern const struct object_type cred_object, user_ns_object;

/* Before loading: the capabilities that anyone may have in the first user namespace. */
MUST_USE int creds_limit(struct loader *l, const uint64_t *capabilities);

/* Credentials in a snapshot. They come back with nothing that the restorer's config does not give.
 */
#pragma once

#include "sentry/snapshot/object.h"

struct cred;

/*
 * Either loses the capabilities that the restorer lacks. Ids that the restorer could not take are
 * an error in a task's own credentials, and in any other (an opener's, say) become the restorer's.
 */
extern const struct object_type cred_object, task_cred_object;
extern const struct object_type user_ns_object;

/* Before loading. `most` is the restorer's, with all that it may use as its permitted set. */
MUST_USE int creds_limit(struct loader *l, const struct cred *most);
const struct cred *loader_cred(const struct loader *l); /* that one, borrowed */

/* A file's mode, without the set-id bits that would give an id which the restorer cannot take. */
mode_t loader_limit_mode(const struct loader *l, mode_t mode, uid_t uid, gid_t gid);

/* The inode number of a namespace, which no later one will get. */
uint64_t load_namespace_ino(struct loader *l);

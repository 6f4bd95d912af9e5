/* Mount options: a list of `name` or `name=value`, separated by commas. Bad text is -EINVAL. */
#pragma once

#include "sentry/vfs/cred.h"

enum {
	OPTION_MAX = 64
};

struct mount_option {
	char name[OPTION_MAX];
	const char *value; /* NULL if there was no '=' */
};

/* Takes the next one off `*text`. Returns 1, or 0 at the end. */
MUST_USE int option_next(const char **text, struct mount_option *ret);

bool option_is(const struct mount_option *option, const char *name);

/* A number in C's notation that may end in k, m, g, t, p or e; or in %, if `whole` is not 0. */
MUST_USE int option_size(const struct mount_option *option, uint64_t whole, uint64_t *ret);
MUST_USE int option_number(const struct mount_option *option, uint32_t *ret);

/* Permission bits in octal, and ids as the mounter knows them. */
MUST_USE int option_mode(const struct mount_option *option, mode_t *ret);
MUST_USE int option_uid(const struct mount_option *option, const struct cred *cred, uid_t *ret);
MUST_USE int option_gid(const struct mount_option *option, const struct cred *cred, gid_t *ret);

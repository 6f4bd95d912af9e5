/* A chain of filters, for seccomp.c and seccomp_object.c only. */
#pragma once

#include "lib/ref.h"
#include "sentry/kernel/seccomp.h"

enum {
	REMEMBERED_CALLS = 512
};

struct seccomp {
	struct ref ref;
	struct seccomp *older;
	struct seccomp_listener *listener;
	bool strict, logs;
	size_t count; /* of its own instructions */
	/* These three are of the whole chain. */
	unsigned depth;
	size_t instructions;
	bool always_allowed[REMEMBERED_CALLS];
	struct sock_filter program[];
};

/* Puts a new filter on top of a chain, which may be NULL. -ENOMEM if that becomes too long. */
MUST_USE int seccomp_extend(struct seccomp *s, struct seccomp *older);

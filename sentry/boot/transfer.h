/*
 * The Sentry's side of `cp` and `diff` (sentry/control/transfer.h). It acts as the guest's root, in
 * the container's first mount namespace, on a thread of its own. Everything but the first yields.
 */
#pragma once

#include "sentry/boot/paths.h"
#include "sentry/boot/request.h"
#include "sentry/control/transfer.h"

/* Serves CONTROL_TRANSFER in the background, taking the request's socket. */
MUST_USE int transfer_start(struct container *c, struct request *request);

struct transfer {
	struct container *container;
	struct fs_context *fs;
	int socket;
	char received[TRANSFER_MAX_RECORD], sent[TRANSFER_MAX_RECORD];
};

MUST_USE int transfer_send(struct transfer *t, const struct transfer_record *record);

/* The result lasts until the next one is received. */
MUST_USE int transfer_receive(struct transfer *t, struct transfer_record *ret);

/* A name in `dir`, or with no `dir` a path from the root. */
#define TRANSFER_NAME(t, dir, text)                                                                \
	(&(const struct pathname){ cred_root(), (t)->fs, (text), (dir), LOOKUP_NO_MAGICLINKS })

/* Both leave a message when they fail. */
MUST_USE int transfer_out(struct transfer *t, const char *path);
MUST_USE int transfer_in(struct transfer *t, const char *path, const char *name);

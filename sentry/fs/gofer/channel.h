/* A channel carries one call at a time. client.c opens and lends them, and call.c uses them. */
#pragma once

#include "lib/list.h"
#include "sentry/fs/gofer/call.h"
#include "sentry/fs/gofer/line.h"

#define RELEASES_SIZE (GOFER_MAX_RELEASES * sizeof(uint32_t))

/* The header and the releases are put in front of the arguments last, and so end at this offset. */
#define ARGS_OFFSET (sizeof(struct gofer_request) + RELEASES_SIZE)

/* A handle in a channel's last request. The gofer may not have read that until it has replied. */
struct named {
	uint32_t handle;
	bool released; /* by us, and the gofer is still to be told */
};

struct channel {
	SLIST_ENTRY(channel) link;
	struct line line;
	uint64_t requests;
	uint32_t cpu; /* of its last request, which is where the gofer's thread now waits */
	bool lost;    /* its last reply was thrown away */
	struct named subject, other;
	char request[GOFER_MAX_MESSAGE], reply[GOFER_MAX_MESSAGE];
};

/* Yields until one may be idle, which the caller then checks. */
MUST_USE int gofer_await_channel(struct gofer *g);

/* An idle one, of which there must be some: if possible, the one that was last used on `cpu`. */
struct channel *gofer_take_channel(struct gofer *g, uint32_t cpu);

/* Writes the header and the pending releases so that they end at `end`; returns their start. */
char *gofer_put_header(struct gofer *g, struct gofer_request header, char *end);

/* Logs "the gofer `why`" once, and fails every later call. Returns -EIO. */
int gofer_give_up(struct gofer *g, const char *why);

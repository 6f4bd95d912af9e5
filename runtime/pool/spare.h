/*
 * A sandbox that waits in a pool. Its keeper ends it if the tether closes before it is taken, so it
 * never outlives the server; and its time is set before it is taken, so it always has an end.
 */
#pragma once

#include "runtime/container/sandbox.h"
#include "runtime/pool/wire.h"

enum {
	SPARE_ID_MAX = 96
};

struct spare {
	char id[SPARE_ID_MAX];
	bool ready;
	int tether; /* readable once the start is over, and after that if the sandbox has ended */
	int timer;
	int dir;             /* its state directory, once it is ready */
	struct child sentry; /* likewise */
};

/* Returns 0 in a child, which should close what it has of the server's and call spare_become(). */
MUST_USE int spare_fork(const char *pool, struct spare *ret);
NORETURN void spare_become(struct spare *s, struct sandbox_request *request);

/* When the tether is readable: 0 if the spare has become ready, and an error if it is lost. */
MUST_USE int spare_hear(struct spare *s, const char *root);

/* From now on it is on its own, and has that long to live. Fails if it has ended. */
MUST_USE int spare_take(struct spare *s, uint64_t ttl_ms);

void spare_close(const struct spare *s);

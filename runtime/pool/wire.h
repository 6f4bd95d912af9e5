/*
 * A pool's socket (docs/pools.md). A client sends one request and gets one reply, each a JSON
 * object in a packet. Failures leave a message.
 */
#pragma once

#include "lib/json.h"

enum {
	POOL_VERSION = 1,
	POOL_PACKET_MAX = 8192,
};

enum pool_op {
	POOL_TAKE = 1,
	POOL_STATUS,
};

struct pool_request {
	uint32_t version;
	uint32_t op;     /* enum pool_op */
	uint64_t ttl_ms; /* 0: the default */
};

struct pool_reply {
	uint32_t version;
	const char *error, *id;
	struct json_optional ready, size;
};

/* A pure function of the bytes. */
MUST_USE int pool_request_parse(struct arena *a, const char *text, size_t len,
				struct pool_request *ret);

/* Never blocks. A bare errno. */
MUST_USE int pool_reply_send(int client, struct pool_reply reply);

/* Returns the listening socket. It first removes those of servers that were killed. */
MUST_USE int pool_listen(struct arena *a, const char *root, const char *name);
void pool_unlisten(struct arena *a, const char *root, const char *name);

/* The client's side. A reply with an error is a failure. */
MUST_USE int pool_ask(struct arena *a, const char *root, const char *name,
		      struct pool_request request, struct pool_reply *ret);

/*
 * The requests and replies of one HTTP/1 connection, in the clear. It makes no host call.
 *
 * The two directions advance by themselves, so requests can be pipelined and a reply can overtake a
 * request's body. A queue says which request the next reply answers. After a request to switch
 * protocols nothing of the guest's is read until the reply, which decides what those bytes are.
 *
 * A refusal ends the connection. The guest first gets the replies that it is owed, and then one of
 * ours with the reason.
 */
#pragma once

#include "gofer/broker/http/body.h"
#include "gofer/broker/http/side.h"
#include "gofer/broker/http/websocket.h"

enum {
	CONVERSATION_PIPELINE_MAX = 32
};

struct http_request {
	struct http_head head;
	struct http_authority authority;
	bool proxied; /* its target names the host */
};

struct conversation;

struct conversation_ops {
	/*
	 * Writes the head that the server gets, or refuses with a message for the guest: -EACCES if
	 * the rules deny the request. Setting `*masks` masks all that the server sends from now on,
	 * since an earlier reply with no length could run on into this one.
	 */
	int (*review)(struct conversation *c, const struct http_request *request,
		      struct buffer *head, const struct mask_patterns **masks);
	/* Told of a message that cannot be passed on; the reason is in lib/error.h. */
	void (*malformed)(struct conversation *c, enum side from);
};

struct flow {
	struct buffer in, out;
	bool in_ended, out_ended;
	bool cut; /* `out` ended in the middle of a message */

	enum {
		FLOW_AT_HEAD,
		FLOW_IN_BODY,
		FLOW_AWAITS_SWITCH,
		FLOW_OPAQUE,
		FLOW_FRAMES
	} place;
	size_t scanned;
	struct http_body body;
	struct mask mask;
};

enum exchange {
	EXCHANGE_ORDINARY,
	EXCHANGE_HEAD,
	EXCHANGE_WEBSOCKET,
	EXCHANGE_CONNECT
};

/* It starts as all zeroes but for `ops`. The caller uses the first two lines of each flow. */
struct conversation {
	const struct conversation_ops *ops;
	struct flow from[SIDE_COUNT];

	enum exchange queue[CONVERSATION_PIPELINE_MAX]; /* requests whose reply has not begun */
	size_t queued;
	struct websocket websocket;
	struct buffer refusal;
};

/* Moves all that it can from each flow's `in` to its `out`. */
void conversation_advance(struct conversation *c);

void conversation_drop(struct conversation *c);

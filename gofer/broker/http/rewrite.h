/* A request's head as the server gets it. A pure function. */
#pragma once

#include "gofer/broker/http/buffer.h"
#include "gofer/broker/http/head.h"

struct substitution {
	struct reader placeholder, secret;
	bool used; /* set by http_rewrite() */
};

struct rewriting {
	struct substitution *substitutions;
	size_t count;
	bool masked; /* the reply must be one that can be masked: whole, and not compressed */
};

/* Secrets go into the values of headers but Host, and into Basic authorization. */
void http_rewrite(const struct http_head *head, const struct rewriting *how, struct buffer *out);

/* Whether it asks for a WebSocket. No other upgrade is passed on, as it would hide later hosts. */
bool http_asks_for_websocket(const struct http_head *head);

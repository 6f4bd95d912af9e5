/*
 * The decision on each request: whether it may go, and with which secrets. All of it is recorded
 * before the request goes.
 *
 * A secret goes only to a server that is known to be its host. Under TLS the request's host must be
 * the name that the server's certificate was verified for. In the clear, the connection's address
 * must be one that the broker found for the request's host.
 */
#pragma once

#include "gofer/broker/http/conversation.h"
#include "gofer/broker/http/inspection.h"
#include "gofer/broker/http/keyring.h"

struct review {
	struct conversation conversation;
	struct keyring *ring;
	struct inspected connection;
	char host[HTTP_HOST_MAX]; /* the server name; in the clear, the last request's host */
	bool masks;               /* it has had a request for a secret's host */
};

void review_init(struct review *r, struct keyring *ring, const struct inspected *connection);

/* Records a refusal, whose reason is in lib/error.h. */
void review_record_refusal(const struct review *r, const char *rule);

/* The Sentry's end of the channel to the broker (gofer/proto/broker.h). Everything here yields. */
#pragma once

#include "gofer/proto/broker.h"
#include "sentry/control/control.h"
#include "sentry/net/packet.h"

/* Gives the namespace its broker and published ports. Takes over the descriptor; does not yield. */
MUST_USE int network_connect(struct network *net, enum control_network kind, int fd);

/*
 * For when the engine has had its last chance to add an interface. If there is none the broker is
 * let go; otherwise the namespace's settings are read from it. Does not sleep.
 */
MUST_USE int broker_settle(struct network *net);

/*
 * `request` starts a message of `len` bytes, which goes with `socket` unless that is -1. Returns
 * the reply's result and, if `given` is not NULL, the descriptor that came with it.
 */
MUST_USE int broker_call(struct network *net, const struct broker_request *request, size_t len,
			 int socket, int *given);

/* Between the wire's addresses and ours. Neither yields. */
struct broker_request broker_request_to(enum broker_op op, const struct endpoint *to, int family);
struct endpoint broker_endpoint(const union broker_address *address);

/* For a request whose reply has an address. The namespace has a governor. */
MUST_USE int broker_ask_address(struct network *net, const struct broker_request *request,
				union broker_address *ret);

/* For a request with a long answer. Returns its length; the block is terminated and the caller's.
 */
MUST_USE ssize_t broker_fetch(struct network *net, const struct broker_request *request,
			      char **ret);
MUST_USE ssize_t broker_read(struct network *net, enum broker_file file, char **ret);

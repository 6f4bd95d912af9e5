/*
 * Netlink sockets of the routing family. The kernel answers each request before the send returns;
 * no group ever has news. Only what asks a broker yields.
 */
#pragma once

#include "sentry/net/packet.h"

struct netlink_socket {
	struct socket socket;
	uint32_t port, groups; /* a port of 0 is unbound */
	struct packet_queue queue;
	int want_info, short_acks, extended_acks, strict, no_overruns;
};

static inline struct netlink_socket *netlink_of(struct socket *s)
{
	return CONTAINER_OF(s, struct netlink_socket, socket);
}

/* For mq_notify(): 0, -ENOTSOCK or -EINVAL; and the delivery of bytes to a file that passed. */
MUST_USE int netlink_check(const struct file *f);
void netlink_post(struct file *f, const void *bytes, size_t len);

/* One request, and the datagram that answers it. */
struct netlink_exchange {
	struct network *net;
	struct netlink_socket *socket;
	struct nlmsghdr header;
	struct reader body;
	bool dump, privileged;
	bool fits; /* the socket had room when the request came, so it takes the whole answer */
	uint32_t port;
	struct writer reply;
	size_t start; /* of the message that is being written */
};

/* A message is begun, given attributes, and ended. */
void netlink_begin(struct netlink_exchange *x, uint16_t type, const void *body, size_t len);
void netlink_attribute(struct netlink_exchange *x, uint16_t type, const void *data, size_t len);
void netlink_end(struct netlink_exchange *x);

/* Queues the datagram, and starts another. */
void netlink_flush(struct netlink_exchange *x);

/* Takes the next message, if there is a whole one. */
bool netlink_next(struct reader *messages, struct nlmsghdr *header, struct reader *body);

/* Finds an attribute in what follows a request's fixed part; -ENOENT if it is not there. */
MUST_USE int netlink_find(struct reader attributes, uint16_t type, struct reader *ret);

MUST_USE int route_serve(struct netlink_exchange *x);
MUST_USE int route_serve_outside(struct netlink_exchange *x);

/* The length of the messages that answer a dump, in a block that is the caller's. */
MUST_USE ssize_t route_dump(struct network *net, uint16_t type, uint8_t family, char **ret);
MUST_USE ssize_t route_dump_outside(struct network *net, uint16_t type, uint8_t family, char **ret);

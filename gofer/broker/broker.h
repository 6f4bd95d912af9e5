/*
 * The broker: the only process of a sandbox that makes a host socket or gives one an address.
 *
 * It lives in the container's network namespace and assumes that the Sentry is lost. It checks each
 * destination against the policy, and works only on sockets that it made. The Sentry moves the data
 * itself, through calls that name no destination (sentry/host/socket.h).
 */
#pragma once

#include <linux/filter.h>

#include "gofer/broker/policy.h"
#include "gofer/proto/broker.h"
#include "lib/reader.h"

struct broker {
	struct network_policy policy;
	bool shared;    /* the namespace is not this container's alone */
	bool low_ports; /* the guest can have CAP_NET_BIND_SERVICE */

	int files[BROKER_FILE_COUNT]; /* negative where the host has none */
	bool warned;
};

/* Opens the namespace's files. Call it in the namespace, while the host's /proc is in sight. */
void broker_open_files(struct broker *b);

extern const struct sock_fprog broker_filter;

/* Gives up the host's root, capabilities and calls. The caller has a mount namespace of its own. */
MUST_USE int broker_confine(const struct broker *b, const struct sock_fprog *filter);

/* Serves until the Sentry is gone (0) or sends something malformed (-EBADMSG). */
MUST_USE int broker_serve(struct broker *b, int channel);

/* The rest is for the files of this folder, and for gofer/egress. */

struct broker_call {
	struct broker *broker;
	struct broker_request request;
	struct reader control, data;
	int socket, protocol; /* for a request about a socket */
	int given;            /* the descriptor for the reply, or -1 */
	union broker_address answer;
};

/* Each returns the reply's result. */
typedef int broker_handler(struct broker_call *call);

/* A request that has no row in a table of BROKER_OPS is malformed. */
struct broker_op_row {
	broker_handler *serve;
	bool on_socket, has_data;
};

MUST_USE int broker_serve_one(struct broker *b, const struct broker_op_row *ops, int channel);

struct route {
	uint8_t type; /* an RTN_ */
	struct in6_addr source;
};

MUST_USE int route_find(const struct in6_addr *to, struct route *ret);

/* The request's address. */
MUST_USE int destination_of(const struct broker_call *call, struct destination *ret);

broker_handler serve_socket, serve_bind, serve_listen, serve_connect, serve_send;
broker_handler serve_dump, serve_route, serve_read, serve_needed;

/* The protocol of a socket that the broker made or that one of those accepted; else -EBADMSG. */
MUST_USE int own_socket_protocol(int socket);

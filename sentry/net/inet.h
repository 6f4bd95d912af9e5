/*
 * What TCP and UDP share, over IPv4 and IPv6: addresses, ports and IP's options. There are no
 * packets, and the only destinations are those of the loopback interface: data goes straight into
 * the receiver's queue. Under a policy the broker carries the rest (dialled.h, outlet.h), and
 * ops may then yield; otherwise only the functions on options do.
 */
#pragma once

#include "sentry/net/packet.h"

struct inet_options {
	int ttl, tos, multicast_ttl, multicast_loop, multicast_all, mtu_discover, free_bind,
		bind_no_port;
	int want_info, want_ttl, want_tos, want_destination, want_errors;
	int v6_only, v6_hops, v6_class, v6_multicast_hops, v6_multicast_loop, v6_multicast_index;
	int v6_mtu_discover, v6_dont_fragment;
	int v6_want_info, v6_want_hops, v6_want_class, v6_want_destination, v6_want_errors;
	int v6_want_extensions[4]; /* which nothing on this interface carries */
};

struct inet_socket {
	struct socket socket;
	enum transport transport;
	struct endpoint local, remote;
	bool connected;
	bool address_fixed, port_fixed; /* by bind(), so they outlast a connection */
	bool has_port;                  /* it is in the table of ports */
	RB_ENTRY(inet_socket) by_port;
	struct inet_options options;
	struct outlet *outlet; /* see outlet.h; or NULL */
};

static inline struct inet_socket *inet_of(struct socket *s)
{
	return CONTAINER_OF(s, struct inet_socket, socket);
}

static inline bool address_is_v4(const struct in6_addr *a)
{
	return IN6_IS_ADDR_V4MAPPED(a);
}

static inline bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && IN6_ARE_ADDR_EQUAL(&a->address, &b->address);
}

/* An IPv4 address is in the network's byte order. */
struct in6_addr address_from_v4(in_addr_t address);
bool address_is_any(const struct in6_addr *a);
bool address_is_loopback(const struct in6_addr *a);

/* An address in the form of this family; and the reverse, which checks the length and the family.
 */
void endpoint_show(const struct endpoint *e, int family, struct address *ret);
MUST_USE int endpoint_parse(const struct address *address, int family, struct endpoint *ret);

/* The transport that socket(2) asks for, or why there is none. */
MUST_USE int inet_transport_of(int type, int protocol);

/* Makes `to` a definite destination, and gives the source for it; or says why there is no way. */
MUST_USE int inet_route(const struct inet_socket *s, struct endpoint *to, struct in6_addr *source);

/* Takes a free port unless it has one, other than `avoid`. -EADDRINUSE if there is none. */
MUST_USE int inet_need_port(struct inet_socket *s, uint16_t avoid);

/* Whether it could not be bound where it is, given the others there. */
bool inet_port_conflicts(struct inet_socket *s);

/* Puts it in the table under these ends. `remote` may be NULL. */
void inet_place(struct inet_socket *s, struct endpoint local, const struct endpoint *remote);

/* Forgets the peer, and whatever bind() did not fix. */
void inet_disconnect(struct inet_socket *s);
void inet_release_port(struct inet_socket *s);

/* Borrowed, or NULL: the socket connected between these ends, and the one open to anybody at `to`.
 */
struct inet_socket *inet_find_connected(struct network *net, enum transport transport,
					const struct endpoint *to, const struct endpoint *from);
struct inet_socket *inet_find_open(struct network *net, enum transport transport,
				   const struct endpoint *to, const struct endpoint *from);

/* Ops for both protocols. */
int inet_bind(struct socket *s, struct task *t, const struct address *address);
int inet_name(struct socket *s, bool peer, struct address *ret);
int inet_get_option(struct socket *s, struct option *o);
int inet_set_option(struct socket *s, const struct option *o);

extern const struct inet_options inet_default_options;

/* Each leaves the members of the inet_socket to its caller, and gives NULL if memory is short. */
MUST_USE struct inet_socket *tcp_alloc(struct network *net);
MUST_USE struct inet_socket *udp_alloc(struct network *net);

/* A TCP_ state, and the bytes or connections that wait, as /proc/net shows them. */
struct inet_status {
	int state;
	size_t received;
};

struct inet_status tcp_status(struct inet_socket *s);
struct inet_status udp_status(struct inet_socket *s);

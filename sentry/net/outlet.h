/*
 * The way out of a datagram socket, under a policy. The socket is the Sentry's own (udp.c); what
 * has no receiver here goes to a flow of the broker's (BROKER_FLOW), which is made when it is first
 * needed. Functions yield unless they say otherwise.
 */
#pragma once

#include "sentry/net/inet.h"

MUST_USE int outlet_open(struct inet_socket *s);

/* Lets others reach the socket where it has just been bound. */
MUST_USE int outlet_bind(struct inet_socket *s);

/* The address from which `to` would be reached. */
MUST_USE int outlet_source(struct inet_socket *s, const struct endpoint *to, struct in6_addr *ret);

MUST_USE int outlet_send(struct inet_socket *s, const struct packet *p);

/* The next datagram, or NULL; the socket is then woken for another. Does not yield. */
MUST_USE struct packet *outlet_receive(struct inet_socket *s);

/* Does not yield. */
void outlet_close(struct inet_socket *s);

static inline bool inet_is_ping(const struct inet_socket *s)
{
	return s->socket.protocol == IPPROTO_ICMP || s->socket.protocol == IPPROTO_ICMPV6;
}

/* Whether it can have an outlet. Does not yield. */
static inline bool outlet_possible(const struct inet_socket *s)
{
	return s->transport == TRANSPORT_UDP && s->socket.net->governor;
}

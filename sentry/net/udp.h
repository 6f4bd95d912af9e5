/* A UDP socket, between udp.c and inet_snapshot.c. */
#pragma once

#include "sentry/net/inet.h"

struct udp_socket {
	struct inet_socket inet;
	struct packet_queue queue, errors;
	struct packet *corked; /* the start of a datagram */
	int cork, send_coverage, receive_coverage;
	uint32_t drops;
};

static inline struct udp_socket *udp_of(struct socket *s)
{
	return CONTAINER_OF(s, struct udp_socket, inet.socket);
}

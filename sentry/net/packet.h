/* Queues of messages, for every protocol that keeps their bounds. Nothing here yields. */
#pragma once

#include "sentry/net/socket.h"

/* Where an IP datagram came from or went to. An IPv4 address is held in its mapped form. */
struct endpoint {
	struct in6_addr address;
	uint16_t port; /* in the machine's byte order */
};

struct packet {
	TAILQ_ENTRY(packet) link;
	size_t len, consumed;
	int64_t time; /* of day, if the receiver wanted it */
	struct rights *rights;
	union {
		struct {
			struct socket *from; /* a reference */
			struct credentials sender;
			bool marked; /* it is, or was, the urgent byte */
		} local;
		struct {
			struct endpoint from, to;
			int hops, traffic_class;
		} ip;
	};
	uint8_t bytes[];
};

struct packet_queue {
	TAILQ_HEAD(packet_list, packet) packets;
	size_t count;
	size_t weight;
};

/* What a message of this length counts for against a buffer's size: about what it does in Linux. */
static inline size_t packet_weight(size_t len)
{
	return MAX(len + 576, (size_t)768);
}

/* Copies `len` bytes without advancing the cursor; or gives NULL. */
MUST_USE struct packet *packet_create(const struct io *src, size_t len);
void packet_stamp(struct packet *p, const struct socket *receiver);

void packet_queue_init(struct packet_queue *q);
void packet_push(struct packet_queue *q, struct packet *p);

/* For packets that hold no references. */
void packet_free(struct packet_queue *q, struct packet *p);
void packet_queue_clear(struct packet_queue *q);

static inline struct packet *packet_first(const struct packet_queue *q)
{
	return TAILQ_FIRST(&q->packets);
}

/* Gives a datagram from `offset` on, and its timestamp. Returns what the call does. */
ssize_t packet_deliver(const struct packet *p, size_t offset, const struct socket *s,
		       struct message *m);

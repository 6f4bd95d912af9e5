#include "sentry/net/outlet.h"

#include <sys/epoll.h>

#include "sentry/host/fd.h"
#include "sentry/host/socket.h"
#include "sentry/net/broker.h"
#include "sentry/net/hosted.h"
#include "sentry/sync/heap.h"

enum {
	DNS_PORT = 53
};

struct outlet {
	struct socket *socket;
	struct host_watch watch;
	int id;
};

static void on_arrival(struct host_watch *watch, uint32_t events)
{
	socket_wake(CONTAINER_OF(watch, struct outlet, watch)->socket, POLL_READABLE);
}

int outlet_open(struct inet_socket *s)
{
	struct broker_request request = { BROKER_FLOW, s->socket.family, s->socket.protocol };

	if (s->outlet)
		return 0;

	SCOPED(heap) struct outlet *o = NEW(struct outlet);
	SCOPED(host_fd) int fd = -1;
	int id = TRY(o ? broker_call(s->socket.net, &request, sizeof(request), -1, &fd) : -ENOBUFS);

	if (s->outlet)
		return 0;
	/* Not on demand: a reader may be asleep already, without attending. */
	*o = (struct outlet){ &s->socket, { fd, EPOLLIN | EPOLLET, on_arrival }, id };
	TRY(host_watch_set(&o->watch) < 0 ? -ENOBUFS : 0);
	fd = -1;
	s->outlet = MOVE(o);
	return 0;
}

void outlet_close(struct inet_socket *s)
{
	if (!s->outlet)
		return;
	host_watch_remove(&s->outlet->watch);
	host_close(s->outlet->watch.fd);
	heap_free(MOVE(s->outlet));
}

int outlet_bind(struct inet_socket *s)
{
	TRY(outlet_open(s));

	struct broker_request request =
		broker_request_to(BROKER_FLOW_BIND, &s->local, s->socket.family);

	request.value = s->outlet->id;
	request.v6_only = s->options.v6_only;
	return broker_call(s->socket.net, &request, sizeof(request), -1, NULL);
}

/* The broker answers for every name server, whether there is a route to it or not. */
int outlet_source(struct inet_socket *s, const struct endpoint *to, struct in6_addr *ret)
{
	struct broker_request request = broker_request_to(BROKER_SOURCE, to, AF_INET6);
	union broker_address source;

	if (to->port == DNS_PORT)
		return 0;
	TRY(broker_ask_address(s->socket.net, &request, &source));
	*ret = broker_endpoint(&source).address;
	return 0;
}

int outlet_send(struct inet_socket *s, const struct packet *p)
{
	TRY(outlet_open(s));

	size_t len = sizeof(struct broker_request) + p->len;
	SCOPED(heap) struct broker_request *request = heap_buffer(len);

	if (!request)
		return -ENOBUFS;
	*request = broker_request_to(BROKER_FLOW_SEND, &p->ip.to, AF_INET6);
	request->value = s->outlet->id;
	memcpy(request + 1, p->bytes, p->len);
	return broker_call(s->socket.net, request, len, -1, NULL);
}

struct packet *outlet_receive(struct inet_socket *s)
{
	struct broker_arrival arrival;
	struct iovec parts[] = { { &arrival, sizeof(arrival) }, { 0 } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	int fd = s->outlet->watch.fd;
	ssize_t len =
		host_socket_receive(fd, &message, MSG_PEEK | MSG_TRUNC) - (ssize_t)sizeof(arrival);
	SCOPED(heap) struct packet *p = len < 0 ? NULL : heap_alloc(sizeof(*p) + (size_t)len);

	if (!p)
		return NULL;
	p->len = (size_t)len;
	parts[1] = (struct iovec){ p->bytes, p->len };
	if (host_socket_receive(fd, &message, 0) < 0)
		return NULL;
	p->ip.from = broker_endpoint(&arrival.from);
	p->ip.to = s->local;
	p->ip.hops = DEFAULT_HOPS;
	return MOVE(p);
}

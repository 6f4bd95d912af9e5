#include "sentry/net/published.h"

#include <sys/epoll.h>

#include "gofer/proto/broker.h"
#include "sentry/host/fd.h"
#include "sentry/net/hosted.h"
#include "sentry/sync/heap.h"

/* It lasts as long as the Sentry. */
struct published_port {
	SLIST_ENTRY(published_port) link;
	struct network *net;
	struct host_watch watch;
	uint16_t port;
};

static bool serves(const struct inet_socket *s, const struct published_port *p)
{
	return s->socket.listening && s->local.port == p->port;
}

static void on_caller(struct host_watch *watch, uint32_t events)
{
	struct published_port *p = CONTAINER_OF(watch, struct published_port, watch);
	struct socket *s;

	LIST_FOREACH(s, &p->net->inet_sockets, in_network) {
		if (serves(inet_of(s), p))
			socket_wake(s, POLL_READABLE);
	}
}

static int add(struct network *net, uint16_t port, int fd)
{
	SCOPED(heap) struct published_port *p = NEW(struct published_port);

	if (!p)
		return -ENOMEM;
	*p = (struct published_port){ .net = net, { fd, EPOLLIN | EPOLLET, on_caller }, port };
	TRY(host_watch_set(&p->watch));
	SLIST_INSERT_HEAD(&net->published, p, link);
	p = NULL;
	return 0;
}

int published_receive(struct network *net, int channel)
{
	struct broker_published entry;
	size_t count = 1;
	int fd;

	while (host_receive(channel, &entry, sizeof(entry), &fd, &count, MSG_DONTWAIT) > 0 && count)
		TRY(add(net, entry.guest_port, fd));
	return 0;
}

static struct published_port *with_caller(struct inet_socket *listener)
{
	struct published_port *p;

	SLIST_FOREACH(p, &listener->socket.net->published, link) {
		if (serves(listener, p) && host_poll(p->watch.fd, POLLIN))
			return p;
	}
	return NULL;
}

bool published_ready(struct inet_socket *listener)
{
	return with_caller(listener);
}

int published_accept(struct inet_socket *listener, struct socket **ret, struct address *peer)
{
	struct published_port *p = with_caller(listener);

	return p ? hosted_accept_from(p->watch.fd, &listener->socket, ret, peer) : -EAGAIN;
}

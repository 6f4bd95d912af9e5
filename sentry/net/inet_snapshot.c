/*
 * TCP and UDP in a snapshot. The host's sockets and ours have the same records, since the restorer
 * may have another kind of network: what listened listens again, through the broker if there is
 * one. A connection that left the sandbox comes back reset.
 */
#include "sentry/host/fd.h"
#include "sentry/host/socket.h"
#include "sentry/kernel/task.h"
#include "sentry/net/hosted.h"
#include "sentry/net/objects.h"
#include "sentry/net/tcp.h"
#include "sentry/net/udp.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred_object.h"

#include <netinet/tcp.h>

struct standing {
	struct endpoint local, remote;
	bool connected, has_port, address_fixed, port_fixed;
	bool outside; /* it was the host's, or relayed */
	int state, progress;
	uint32_t backlog;
};

static const struct field standing_fields[] = {
	FIELD(struct standing, connected),
	FIELD(struct standing, has_port),
	FIELD(struct standing, address_fixed),
	FIELD(struct standing, port_fixed),
	FIELD(struct standing, outside),
	FIELD_IN(struct standing, state, TCP_ESTABLISHED, TCP_LISTEN),
	FIELD_IN(struct standing, progress, TCP_UNCONNECTED, TCP_CONNECTED),
	FIELD_IN(struct standing, backlog, 0, INT_MAX),
	{ 0 },
};

static void save_endpoint(struct saver *s, const struct endpoint *e)
{
	save_bytes(s, e->address.s6_addr, sizeof(e->address.s6_addr));
	save_uint(s, e->port);
}

static void load_endpoint(struct loader *l, struct endpoint *ret)
{
	load_exactly(l, ret->address.s6_addr, sizeof(ret->address.s6_addr));
	ret->port = (uint16_t)load_uint(l, UINT16_MAX);
}

static bool ask_name(struct socket *socket, bool peer, struct endpoint *ret)
{
	struct address address = { 0 };

	return socket->ops->name(socket, peer, &address) == 0 &&
	       endpoint_parse(&address, socket->family, ret) == 0;
}

/* A listener's bound on its queue is in an idle field of TCP_INFO. */
static struct standing standing_outside(struct socket *socket)
{
	struct standing is = { .outside = true, .state = TCP_CLOSE };
	struct tcp_info info = { .tcpi_state = socket->dialled ? TCP_ESTABLISHED : TCP_CLOSE };

	ask_name(socket, false, &is.local);
	is.connected = ask_name(socket, true, &is.remote);
	is.has_port = is.local.port;
	if (socket->type == SOCK_STREAM && !socket->dialled)
		IGNORE(host_socket_get(hosted_of(socket)->watch.fd, SOL_TCP, TCP_INFO, &info,
				       sizeof(info)));
	if (info.tcpi_state == TCP_LISTEN) {
		is.state = TCP_LISTEN;
		is.backlog = info.tcpi_sacked;
	} else if (info.tcpi_state != TCP_CLOSE ||
		   (socket->type == SOCK_STREAM &&
		    (host_poll(hosted_of(socket)->watch.fd, POLLRDHUP) & POLLRDHUP))) {
		is.progress = TCP_CONNECTED;
	}
	return is;
}

static bool is_outside(const struct socket *socket)
{
	return socket->dialled || socket_is_hosted(socket);
}

static struct standing standing_of(struct socket *socket)
{
	if (is_outside(socket))
		return standing_outside(socket);
	const struct inet_socket *inet = inet_of(socket);
	struct standing is = { inet->local,       inet->remote,        inet->connected,
			       inet->has_port,    inet->address_fixed, inet->port_fixed,
			       .state = TCP_CLOSE };

	if (socket->type == SOCK_STREAM) {
		is.state = tcp_of(socket)->state;
		is.progress = tcp_of(socket)->progress;
		is.backlog = (uint32_t)tcp_of(socket)->backlog;
	}
	return is;
}

static void save_head(struct saver *s, struct socket *socket)
{
	struct standing is = standing_of(socket);

	socket_save_kind(s, socket);
	save_endpoint(s, &is.local);
	save_endpoint(s, &is.remote);
	save_fields(s, &is, standing_fields);
	socket_save_common(s, socket);
}

static bool is_linked(int state)
{
	return state == TCP_ESTABLISHED || state == TCP_FIN_WAIT2 || state == TCP_CLOSE_WAIT;
}

static bool is_possible(const struct standing *is, int type)
{
	if (type != SOCK_STREAM || is->progress == TCP_UNCONNECTED)
		return is->state == TCP_CLOSE || (is->state == TCP_LISTEN && type == SOCK_STREAM);
	if (is->state == TCP_SYN_SENT)
		return is->progress == TCP_CONNECTING && !is->outside;
	return is->state == TCP_CLOSE || (is_linked(is->state) && !is->outside);
}

static void stand_inside(struct socket *socket, const struct standing *is)
{
	struct inet_socket *inet = inet_of(socket);

	inet_place(inet, is->local, is->connected && !is->outside ? &is->remote : NULL);
	if (!is->has_port || is->outside)
		inet_release_port(inet);
	inet->address_fixed = is->address_fixed;
	inet->port_fixed = is->port_fixed;
	if (socket->type != SOCK_STREAM)
		return;
	tcp_of(socket)->state = is->state;
	tcp_of(socket)->progress = is->progress;
	tcp_of(socket)->backlog = is->backlog;
	socket->listening = is->state == TCP_LISTEN;
	if (is->outside)
		tcp_reset(tcp_of(socket));
}

/* A port that the host picked is wanted back, but another will do. */
static int bind_again(struct socket *socket, struct task *as, const struct standing *is)
{
	struct endpoint local = is->local;
	struct address address;
	bool picked = is->state != TCP_LISTEN && !is->port_fixed &&
		      (is->connected || local.port >= socket->net->settings.port_range[0]);

	if (is->connected && !is->address_fixed)
		local.address =
			socket->family == AF_INET ? address_from_v4(INADDR_ANY) : in6addr_any;
	endpoint_show(&local, socket->family, &address);
	int result = socket->ops->bind(socket, as, &address);

	return result < 0 && !picked ? error_system(result, "bind port %u again", local.port) : 0;
}

/* Through the ops, so that the restorer's network and policy have their say. They ask only for
 * the credentials of the task. */
static int stand_again(struct loader *l, struct socket *socket, const struct standing *is)
{
	SCOPED(heap) struct task *as = NEW(struct task);
	struct address peer;

	if (!as)
		return -ENOMEM;
	as->cred = loader_cred(l);
	if (is->has_port)
		TRY(bind_again(socket, as, is));
	if (is->state == TCP_LISTEN)
		TRY_AS(socket->ops->listen(socket, as, (int)is->backlog), "listen on port %u again",
		       is->local.port);
	endpoint_show(&is->remote, socket->family, &peer);
	if (is->connected && socket->type != SOCK_STREAM)
		IGNORE(socket->ops->connect(socket, as, &peer, true));
	return 0;
}

static int load_head(struct loader *l, int type, struct socket **ret)
{
	struct standing is = { 0 };
	struct socket_kind kind;

	TRY(socket_load_kind(l, &kind));
	load_endpoint(l, &is.local);
	load_endpoint(l, &is.remote);
	load_fields(l, &is, standing_fields);
	TRY(load_require(l,
			 (kind.family == AF_INET || kind.family == AF_INET6) && kind.type == type &&
				 is_possible(&is, type),
			 "its state is impossible"));
	bool has_called = type == SOCK_STREAM && is.progress != TCP_UNCONNECTED;

	TRY(socket_make(&kind, has_called, ret));
	TRY(socket_load_common(l, *ret));
	(*ret)->renewed = is.outside || kind.net->broker || is.state == TCP_LISTEN;
	if (!has_called && (is.outside || kind.net->broker))
		return stand_again(l, *ret, &is);
	stand_inside(*ret, &is);
	return 0;
}

static const struct field tcp_fields[] = {
	FIELD(struct tcp_socket, finished),
	FIELD(struct tcp_socket, starved),
	FIELD_IN(struct tcp_socket, urgency, URGENT_NONE, URGENT_READ),
	FIELD(struct tcp_socket, before_urgent),
	FIELD(struct tcp_socket, corked),
	{ 0 },
};

static void save_waiting(struct saver *s, const struct tcp_list *list)
{
	const struct tcp_socket *waiting;

	TAILQ_FOREACH(waiting, list, in_listener)
		if (!socket_is_foreign(s, &waiting->inet.socket))
			save_socket(s, &waiting->inet.socket);
	save_socket(s, NULL);
}

static int tcp_save(struct saver *s, void *object)
{
	const struct tcp_socket *t = tcp_of(object);

	save_head(s, object);
	save_body(s);
	save_uint(s, !is_outside(object));
	if (is_outside(object))
		return 0;
	bool severed = t->peer && socket_is_foreign(s, &t->peer->inet.socket);

	save_fields(s, t, tcp_fields);
	save_endpoint(s, &t->caller);
	byteq_save(s, &t->queue);
	save_uint(s, severed);
	save_socket(s, t->peer && !severed ? &t->peer->inet.socket : NULL);
	save_waiting(s, &t->connections);
	save_waiting(s, &t->callers);
	return 0;
}

static int tcp_load(struct loader *l, void **ret)
{
	SCOPED(loaded_socket) struct socket *socket = NULL;

	TRY(load_head(l, SOCK_STREAM, &socket));
	*ret = MOVE(socket);
	return 0;
}

/* `t` is NULL for one that has become the host's, and had no bytes. */
static int load_bytes_waiting(struct loader *l, struct tcp_socket *t)
{
	struct tcp_socket saved = { 0 };

	load_fields(l, &saved, tcp_fields);
	load_endpoint(l, &saved.caller);
	if (!t)
		return load_require(l, !load_uint(l, 0), "it has bytes but no connection");
	TRY(byteq_load(l, &t->queue));
	TRY(load_require(
		l,
		saved.corked <= t->queue.length &&
			(!saved.urgency || saved.before_urgent < t->queue.length - saved.corked),
		"its queue does not add up"));
	t->finished = saved.finished;
	t->starved = saved.starved;
	t->urgency = saved.urgency;
	t->before_urgent = saved.before_urgent;
	t->caller = saved.caller;
	if (saved.corked)
		tcp_hold_back(t, saved.corked);
	return 0;
}

static struct tcp_socket *inside(struct socket *socket)
{
	return socket_is_hosted(socket) ? NULL : tcp_of(socket);
}

static int link_peers(struct loader *l, struct tcp_socket *a, struct tcp_socket *b)
{
	TRY(load_require(l,
			 a && b && is_linked(a->state) && is_linked(b->state) &&
				 (a->peer == b || (!a->peer && !b->peer)),
			 "it cannot have that peer"));
	a->peer = b;
	b->peer = a;
	return 0;
}

/* A listener that has become the host's takes neither; so they are closed, or reset. */
static int load_waiting(struct loader *l, struct tcp_socket *listener, bool callers)
{
	for (struct socket *socket; (socket = load_optional(l, &tcp_object));) {
		struct tcp_socket *t = inside(socket);

		TRY(load_require(l,
				 t && t->progress != TCP_UNCONNECTED && !t->listener &&
					 (t->state == TCP_SYN_SENT) == callers &&
					 (callers || socket->unclaimed) &&
					 (!listener || listener->state == TCP_LISTEN),
				 "a connection is not its listener's"));
		if (listener && callers) {
			t->listener = listener;
			TAILQ_INSERT_TAIL(&listener->callers, t, in_listener);
		} else if (listener) {
			socket->unclaimed = false;
			TAILQ_INSERT_TAIL(&listener->connections, t, in_listener);
			listener->connection_count++;
		}
	}
	return load_status(l);
}

static int tcp_fill(struct loader *l, void *object)
{
	struct tcp_socket *t = inside(object);

	if (!load_bool(l))
		return 0;
	TRY(load_bytes_waiting(l, t));
	bool severed = load_bool(l);
	struct socket *peer = load_optional(l, &tcp_object);

	if (peer)
		TRY(link_peers(l, t, inside(peer)));
	else if (severed && t && is_linked(t->state) && !t->peer)
		tcp_reset(t);
	TRY(load_waiting(l, t, false));
	return load_waiting(l, t, true);
}

static int tcp_finish(struct loader *l, void *object)
{
	struct tcp_socket *t = inside(object);

	if (t && t->state == TCP_SYN_SENT && !t->listener)
		tcp_reset(t);
	return 0;
}

OBJECT_TYPE(tcp_object) = {
	"tcp_socket", &socket_object, tcp_save, tcp_load, tcp_fill, tcp_finish
};

enum udp_place {
	UDP_END,
	UDP_QUEUED,
	UDP_REFUSED,
	UDP_CORKED
};

static void save_datagram(struct saver *s, enum udp_place place, const struct packet *p)
{
	save_uint(s, place);
	packet_save(s, p);
	save_endpoint(s, &p->ip.from);
	save_endpoint(s, &p->ip.to);
	save_int(s, p->ip.hops);
	save_int(s, p->ip.traffic_class);
}

static int udp_save(struct saver *s, void *object)
{
	const struct udp_socket *u = is_outside(object) ? NULL : udp_of(object);
	const struct packet *p;

	save_head(s, object);
	save_uint(s, u ? u->drops : 0);
	if (u) {
		TAILQ_FOREACH(p, &u->queue.packets, link)
			save_datagram(s, UDP_QUEUED, p);
		TAILQ_FOREACH(p, &u->errors.packets, link)
			save_datagram(s, UDP_REFUSED, p);
		if (u->corked)
			save_datagram(s, UDP_CORKED, u->corked);
	}
	save_uint(s, UDP_END);
	return 0;
}

/* `u` is NULL for one that has become the host's, which loses them. */
static int load_datagram(struct loader *l, struct udp_socket *u, enum udp_place place)
{
	SCOPED(heap) struct packet *p = NULL;

	TRY(packet_load(l, &p));
	load_endpoint(l, &p->ip.from);
	load_endpoint(l, &p->ip.to);
	p->ip.hops = (int)load_int(l, 0, UINT8_MAX);
	p->ip.traffic_class = (int)load_int(l, INT_MIN, INT_MAX);
	TRY(load_require(l, p->len <= UINT16_MAX, "a datagram is too long"));
	if (u && place != UDP_CORKED)
		packet_push(place == UDP_QUEUED ? &u->queue : &u->errors, MOVE(p));
	else if (u && !u->corked)
		u->corked = MOVE(p);
	return 0;
}

static int udp_load(struct loader *l, void **ret)
{
	SCOPED(loaded_socket) struct socket *socket = NULL;

	TRY(load_head(l, SOCK_DGRAM, &socket));
	struct udp_socket *u = socket_is_hosted(socket) ? NULL : udp_of(socket);
	uint32_t drops = (uint32_t)load_uint(l, UINT32_MAX);

	if (u)
		u->drops = drops;
	for (enum udp_place place; (place = (enum udp_place)load_uint(l, UDP_CORKED));)
		TRY(load_datagram(l, u, place));
	*ret = MOVE(socket);
	return 0;
}

OBJECT_TYPE(udp_object) = { "udp_socket", &socket_object, udp_save, udp_load };

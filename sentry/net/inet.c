#include "sentry/net/inet.h"

#include "lib/log.h"
#include "sentry/kernel/task.h"
#include "sentry/net/outlet.h"

/* What RFC 2133 had of an IPv6 address, before the scope was added. */
#define SHORT_IN6_LEN offsetof(struct sockaddr_in6, sin6_scope_id)

#define LOOPBACK_BROADCAST 0x7fffffff

struct in6_addr address_from_v4(in_addr_t address)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), address } };
}

static uint32_t v4_number(const struct in6_addr *a)
{
	return ntohl(a->s6_addr32[3]);
}

bool address_is_any(const struct in6_addr *a)
{
	return address_is_v4(a) ? v4_number(a) == INADDR_ANY : IN6_IS_ADDR_UNSPECIFIED(a);
}

bool address_is_loopback(const struct in6_addr *a)
{
	return address_is_v4(a) ? v4_number(a) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
				: IN6_IS_ADDR_LOOPBACK(a);
}

static bool address_is_group(const struct in6_addr *a)
{
	return address_is_v4(a) ? IN_MULTICAST(v4_number(a)) || v4_number(a) == INADDR_BROADCAST
				: IN6_IS_ADDR_MULTICAST(a);
}

static struct in6_addr any_address(int family)
{
	return family == AF_INET ? address_from_v4(INADDR_ANY) : in6addr_any;
}

static struct in6_addr loopback_address(bool v4)
{
	return v4 ? address_from_v4(htonl(INADDR_LOOPBACK)) : in6addr_loopback;
}

void endpoint_show(const struct endpoint *e, int family, struct address *ret)
{
	if (family == AF_INET) {
		ret->in = (struct sockaddr_in){ AF_INET,
						htons(e->port),
						{ e->address.s6_addr32[3] } };
		ret->len = sizeof(ret->in);
	} else {
		ret->in6 =
			(struct sockaddr_in6){ AF_INET6, htons(e->port), .sin6_addr = e->address };
		ret->len = sizeof(ret->in6);
	}
}

int endpoint_parse(const struct address *address, int family, struct endpoint *ret)
{
	if (address->len < (family == AF_INET ? sizeof(address->in) : SHORT_IN6_LEN))
		return -EINVAL;
	if (address->family != family)
		return -EAFNOSUPPORT;
	ret->address = family == AF_INET ? address_from_v4(address->in.sin_addr.s_addr)
					 : address->in6.sin6_addr;
	ret->port = ntohs(address->in.sin_port);
	return 0;
}

int inet_route(const struct inet_socket *s, struct endpoint *to, struct in6_addr *source)
{
	const struct in6_addr *own = &s->local.address;
	bool v4 =
		address_is_v4(&to->address) || (address_is_any(&to->address) && address_is_v4(own));
	bool unbound = !address_is_loopback(own);

	if (address_is_any(&to->address))
		to->address = v4 && !unbound ? *own : loopback_address(v4);
	if (v4 && s->options.v6_only)
		return -ENETUNREACH;
	if (!v4 && address_is_v4(own))
		return -EAFNOSUPPORT;
	if (!address_is_loopback(&to->address) && !outlet_possible(s))
		return -ENETUNREACH;
	if (!s->socket.net->up)
		return v4 ? -ENETUNREACH : -EADDRNOTAVAIL;
	if (v4 && v4_number(&to->address) == LOOPBACK_BROADCAST) {
		if (s->transport == TRANSPORT_TCP)
			return -ENETUNREACH;
		if (!s->socket.options.broadcast)
			return -EACCES;
	}
	*source = unbound ? loopback_address(v4) : *own;
	return 0;
}

static int parse_local(const struct inet_socket *s, const struct address *address,
		       struct endpoint *ret)
{
	struct address given = *address;

	/* Old programs leave the family out when they ask for any address. */
	if (s->socket.family == AF_INET && given.family == AF_UNSPEC && !given.in.sin_addr.s_addr)
		given.family = AF_INET;
	TRY(endpoint_parse(&given, s->socket.family, ret));
	if (address_is_v4(&ret->address) && s->options.v6_only)
		return -EINVAL;
	if (address_is_any(&ret->address) || address_is_group(&ret->address) ||
	    s->options.free_bind || s->socket.net->broker)
		return 0;
	return address_is_loopback(&ret->address) && s->socket.net->up ? 0 : -EADDRNOTAVAIL;
}

static int take_port(struct inet_socket *s)
{
	if (!s->local.port)
		return s->options.bind_no_port ? 0 : inet_need_port(s, 0);
	if (inet_port_conflicts(s))
		return -EADDRINUSE;
	inet_place(s, s->local, NULL);
	return 0;
}

int inet_bind(struct socket *socket, struct task *t, const struct address *address)
{
	struct inet_socket *s = inet_of(socket);
	struct endpoint local;

	TRY(parse_local(s, address, &local));
	if (local.port && local.port < socket->net->settings.unprivileged_port_start &&
	    !network_capable(socket->net, t->cred, CAP_NET_BIND_SERVICE))
		return -EACCES;
	if (s->has_port || s->connected)
		return -EINVAL;
	s->local = local;

	int result = take_port(s);

	if (result < 0) {
		s->local = (struct endpoint){ any_address(socket->family) };
		return result;
	}
	s->address_fixed = !address_is_any(&local.address) || address_is_v4(&local.address);
	s->port_fixed = local.port != 0;
	if (s->address_fixed && !address_is_v4(&local.address))
		s->options.v6_only = true;
	return 0;
}

void inet_disconnect(struct inet_socket *s)
{
	struct endpoint local = s->local;

	if (!s->address_fixed)
		local.address = any_address(s->socket.family);
	inet_place(s, local, NULL);
	if (s->port_fixed)
		return;
	inet_release_port(s);
	s->local.port = 0;
}

int inet_name(struct socket *socket, bool peer, struct address *ret)
{
	const struct inet_socket *s = inet_of(socket);

	if (peer && !(s->connected && s->remote.port))
		return -ENOTCONN;
	endpoint_show(peer ? &s->remote : &s->local, socket->family, ret);
	return 0;
}

int inet_transport_of(int type, int protocol)
{
	if (protocol < 0 || protocol >= IPPROTO_MAX)
		return -EINVAL;
	if (type == SOCK_STREAM)
		return !protocol || protocol == IPPROTO_TCP ? TRANSPORT_TCP : -EPROTONOSUPPORT;
	if (type == SOCK_DGRAM && protocol == IPPROTO_UDPLITE)
		return TRANSPORT_UDPLITE;
	if (type == SOCK_DGRAM)
		return !protocol || protocol == IPPROTO_UDP ? TRANSPORT_UDP : -EPROTONOSUPPORT;
	if (type != SOCK_RAW)
		return -ESOCKTNOSUPPORT;
	if (!protocol)
		return -EPROTONOSUPPORT;
	log_unsupported("raw sockets");
	return -EPERM;
}

int inet_create(struct network *net, int family, int type, int protocol, struct socket **ret)
{
	static const int protocols[TRANSPORTS] = { IPPROTO_TCP, IPPROTO_UDP, IPPROTO_UDPLITE };
	bool ping = net->governor && type == SOCK_DGRAM &&
		    protocol == (family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6);
	enum transport transport = TRY(inet_transport_of(type, ping ? 0 : protocol));
	struct inet_socket *s = transport == TRANSPORT_TCP ? tcp_alloc(net) : udp_alloc(net);

	if (!s)
		return -ENOMEM;
	s->socket.protocol = ping ? protocol : protocols[transport];
	s->socket.family = family;
	s->transport = transport;
	s->local.address = any_address(family);
	s->options = inet_default_options;
	s->options.v6_only = family == AF_INET6 && net->settings.bindv6only;

	int result = ping ? outlet_open(s) : 0;

	if (result < 0)
		socket_close(&s->socket);
	else
		*ret = &s->socket;
	return result;
}

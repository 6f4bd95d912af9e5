/* The requests about sockets. None of them blocks. */
#include <arpa/inet.h>
#include <netinet/udp.h>

#include "gofer/broker/broker.h"
#include "lib/log.h"

/* What RFC 2133 had of an IPv6 address, before the scope was added. */
#define SHORT_IN6_LEN offsetof(struct sockaddr_in6, sin6_scope_id)

static int type_of(int family, int protocol)
{
	if (family != AF_INET && family != AF_INET6)
		return -EAFNOSUPPORT;
	if (protocol == IPPROTO_TCP)
		return SOCK_STREAM;
	if (protocol == IPPROTO_UDP ||
	    protocol == (family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6))
		return SOCK_DGRAM;
	return -EPROTONOSUPPORT;
}

/*
 * The Sentry may have inherited a socket of another namespace, which we must not connect for it.
 * Ours are marked by a locked filter: connections inherit that, and the Sentry cannot set it.
 */
int serve_socket(struct broker_call *call)
{
	const struct broker_request *r = &call->request;
	int type = TRY(type_of(r->family, r->value)) | SOCK_NONBLOCK | SOCK_CLOEXEC;

	call->given = (int)TRY(errno_result(socket(r->family, type, r->value)));
	return (int)errno_result(
		setsockopt(call->given, SOL_SOCKET, SO_LOCK_FILTER, &(int){ 1 }, sizeof(int)));
}

static int option_of(int socket, int name)
{
	int value = 0;
	socklen_t len = sizeof(value);

	return getsockopt(socket, SOL_SOCKET, name, &value, &len) == 0 ? value : 0;
}

int own_socket_protocol(int socket)
{
	int protocol = option_of(socket, SO_PROTOCOL);
	int type = type_of(option_of(socket, SO_DOMAIN), protocol);

	return option_of(socket, SO_LOCK_FILTER) && type == option_of(socket, SO_TYPE) ? protocol
										       : -EBADMSG;
}

int destination_of(const struct broker_call *call, struct destination *ret)
{
	const union broker_address *a = &call->request.address;
	size_t len = call->request.address_len;

	if (len < (a->any.sa_family == AF_INET6 ? SHORT_IN6_LEN : sizeof(a->in)))
		return -EINVAL;
	if (a->any.sa_family != AF_INET && a->any.sa_family != AF_INET6)
		return -EAFNOSUPPORT;
	*ret = (struct destination){ call->protocol, a->in6.sin6_addr, ntohs(a->in.sin_port) };
	if (a->any.sa_family == AF_INET)
		ret->address = (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff),
								 a->in.sin_addr.s_addr } };
	return 0;
}

static int check(struct broker *b, const struct destination *to)
{
	char text[INET6_ADDRSTRLEN];

	if (network_decide(&b->policy, to) == NETWORK_ALLOWED)
		return 0;
	if (!b->warned)
		log_warning(
			"%s is a cloud metadata address and is refused; --allow-metadata opens it",
			inet_ntop(AF_INET6, &to->address, text, sizeof(text)));
	b->warned = true;
	return -EACCES;
}

static int check_destination(struct broker_call *call)
{
	struct destination to;

	TRY(destination_of(call, &to));
	return check(call->broker, &to);
}

/* Linux sends what is addressed to 0.0.0.0 to the socket's own address, whatever its port. */
int serve_bind(struct broker_call *call)
{
	const struct broker_request *r = &call->request;
	struct destination own;

	TRY(destination_of(call, &own));
	own.port = 0;
	TRY(check(call->broker, &own));
	return (int)errno_result(bind(call->socket, &r->address.any, r->address_len));
}

int serve_listen(struct broker_call *call)
{
	return (int)errno_result(listen(call->socket, call->request.value));
}

int serve_connect(struct broker_call *call)
{
	const struct broker_request *r = &call->request;

	if (r->address.any.sa_family != AF_UNSPEC)
		TRY(check_destination(call));
	return (int)errno_result(connect(call->socket, &r->address.any, r->address_len));
}

/* A source route or a routing header, which are not here, would be a second destination. */
static bool control_allowed(const struct cmsghdr *header)
{
	int type = header->cmsg_type;

	switch (header->cmsg_level) {
	case SOL_IP:
		return type == IP_PKTINFO || type == IP_TOS || type == IP_TTL;
	case SOL_IPV6:
		return type == IPV6_PKTINFO || type == IPV6_TCLASS || type == IPV6_HOPLIMIT ||
		       type == IPV6_DONTFRAG;
	default:
		return header->cmsg_level == SOL_UDP && type == UDP_SEGMENT;
	}
}

/* A source address stands in for the destination 0.0.0.0, as a bound one does. */
static int check_source(struct broker_call *call, const struct cmsghdr *header, struct reader data)
{
	struct destination own = { call->protocol, .address.s6_addr32[2] = htonl(0xffff) };
	struct in_pktinfo info;

	if (header->cmsg_level == SOL_IP && header->cmsg_type == IP_PKTINFO && !READ(&data, &info))
		own.address.s6_addr32[3] = info.ipi_spec_dst.s_addr;
	else if (header->cmsg_level != SOL_IPV6 || header->cmsg_type != IPV6_PKTINFO ||
		 READ(&data, &own.address) < 0)
		return 0;
	return check(call->broker, &own);
}

static int check_control(struct broker_call *call)
{
	struct reader rest = call->control, data, padding;
	struct cmsghdr header;

	while (READ(&rest, &header) == 0) {
		if (header.cmsg_len < sizeof(header) || !control_allowed(&header) ||
		    reader_take(&rest, header.cmsg_len - sizeof(header), &data) < 0)
			return -EINVAL;
		TRY(check_source(call, &header, data));
		TRY(reader_take(&rest, MIN(CMSG_ALIGN(data.left) - data.left, rest.left),
				&padding));
	}
	return 0;
}

int serve_send(struct broker_call *call)
{
	struct broker_request *r = &call->request;
	struct iovec data = { (void *)call->data.at, call->data.left };
	struct msghdr message = { r->address_len ? &r->address : NULL,
				  r->address_len,
				  &data,
				  1,
				  (void *)call->control.at,
				  call->control.left };

	if (call->protocol == IPPROTO_TCP)
		return -EOPNOTSUPP;
	if (r->address_len)
		TRY(check_destination(call));
	TRY(check_control(call));
	return (int)errno_result(sendmsg(call->socket, &message, MSG_NOSIGNAL));
}

/* What is said to sockets. Every address is the sandbox's own. */
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "test/fuzz/calls/shape.h"

static long place_unix(struct worker *w)
{
	struct sockaddr_un address = { AF_UNIX };
	struct random *r = &w->random;

	address.sun_path[one_in(r, 2)] = (char)AMONG(r, 'e', 'f', 's');
	return place(w, &address, AMONG(r, 4, 4, 4, 4, 2, sizeof(address)));
}

static long place_inet(struct worker *w, uint16_t port)
{
	uint32_t host = AMONG(&w->random, INADDR_LOOPBACK, INADDR_LOOPBACK + 1, INADDR_ANY);
	struct sockaddr_in address = { AF_INET, port, { htonl(host) } };

	return place(w, &address, sizeof(address));
}

static long place_inet6(struct worker *w, uint16_t port)
{
	const struct in6_addr hosts[] = { IN6ADDR_LOOPBACK_INIT,
					  IN6ADDR_ANY_INIT,
					  { { { [10] = 255, 255, 127, 0, 0, 1 } } } };
	struct sockaddr_in6 address = { AF_INET6, port, 0, PICK(&w->random, hosts) };

	return place(w, &address, sizeof(address));
}

long make_socket_address(struct worker *w, const struct shape *s)
{
	struct random *r = &w->random;
	uint16_t port = htons(AMONG(r, 0, 53, 80, 2000, 2000, 2000, 2000));
	long roll = below(r, 16);

	if (roll < 14)
		return roll < 6    ? place_unix(w)
		       : roll < 11 ? place_inet(w, port)
				   : place_inet6(w, port);
	struct sockaddr_nl other = { roll == 14 ? AF_UNSPEC : AF_NETLINK, 0, below(r, 2) };

	return place(w, &other, sizeof(other));
}

static size_t put_control(struct worker *w, struct cmsghdr *header)
{
	struct random *r = &w->random;
	int *data = (int *)CMSG_DATA(header);
	bool rights = !one_in(r, 4);
	size_t count = rights ? 1 + below(r, 4) : 3;

	*header = (struct cmsghdr){ make(w, ONE(CMSG_LEN(count * sizeof(int)))), SOL_SOCKET,
				    rights ? SCM_RIGHTS : SCM_CREDENTIALS };
	for (size_t i = 0; i < count; i++)
		data[i] = (int)make(w, rights ? EITHER(A(SOCKET), FD) : i ? UP_TO(1) : A(TASK));
	if (one_in(r, 10)) {
		header->cmsg_level = (int)AMONG(r, SOL_IP, SOL_IPV6, IPPROTO_UDP);
		header->cmsg_type = (int)AMONG(r, IP_TOS, IP_TTL, IP_PKTINFO, IPV6_PKTINFO, 103);
		memset(data, 0, count * sizeof(int));
	}
	return CMSG_SPACE(count * sizeof(int));
}

long make_control(struct worker *w, const struct shape *s)
{
	_Alignas(struct cmsghdr) char bytes[128] = { 0 };
	size_t size = 0;

	for (long count = AMONG(&w->random, 0, 1, 1, 1, 2); count; count--)
		size += put_control(w, (struct cmsghdr *)(bytes + size));
	return place(w, bytes, size);
}

long make_netlink(struct worker *w, const struct shape *s)
{
	return make(w,
		    STRUCT(U32(ONE(40, 40, 32, 24, 20)),
			   U16(ONE(RTM_GETLINK, RTM_NEWLINK, RTM_SETLINK, RTM_GETADDR, RTM_NEWADDR,
				   RTM_DELADDR, RTM_GETROUTE, RTM_GETNEIGH, RTM_GETRULE)),
			   U16(OR(ONE(NLM_F_REQUEST), FLAGS(NLM_F_DUMP, NLM_F_ACK))), ZEROS(8),
			   U32(ONE(AF_UNSPEC, AF_INET, AF_INET6)), U32(UP_TO(2)), U32(UP_TO(1)),
			   U32(UP_TO(1)), U16(ONE(8, 7)), U16(UP_TO(4)),
			   U32(ONE(0x6f6c, 0x100007f))));
}

/* The requests of route netlink: the loopback interface, its two addresses, and their routes. */
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>

#include "lib/log.h"
#include "sentry/net/inet.h"
#include "sentry/net/netlink.h"
#include "sentry/sync/heap.h"

#define ATTRIBUTE(x, type, data) netlink_attribute(x, type, data, sizeof(*(data)))

enum {
	OPERATION_UNKNOWN = 0,
	OPERATION_DOWN = 2,
	V4_BITS = 32,
	V6_BITS = 128,
	DUMP_MAX = 1024,
	LOOPBACK_NETWORK = IN_LOOPBACKNET << IN_CLASSA_NSHIFT,
};

static void put_number(struct netlink_exchange *x, uint16_t type, uint32_t number)
{
	ATTRIBUTE(x, type, &number);
}

static void put_ip(struct netlink_exchange *x, uint16_t type, struct in6_addr address)
{
	if (address_is_v4(&address))
		put_number(x, type, address.s6_addr32[3]);
	else
		ATTRIBUTE(x, type, &address);
}

static struct in6_addr v4(uint32_t number)
{
	return address_from_v4(htonl(number));
}

static uint8_t family_of(struct in6_addr address)
{
	return address_is_v4(&address) ? AF_INET : AF_INET6;
}

static int find_ip(struct reader attributes, uint16_t type, int family, struct in6_addr *ret)
{
	struct reader value;
	in_addr_t number;

	if (netlink_find(attributes, type, &value) < 0)
		return -EINVAL;
	if (family != AF_INET)
		return READ(&value, ret) < 0 ? -EINVAL : 0;
	if (READ(&value, &number) < 0)
		return -EINVAL;
	*ret = address_from_v4(number);
	return 0;
}

static void put_link(struct netlink_exchange *x)
{
	static const uint8_t hardware[LOOPBACK_ADDRESS_SIZE], mode;
	const struct network *net = x->net;
	struct ifinfomsg link = { .ifi_type = ARPHRD_LOOPBACK,
				  .ifi_index = LOOPBACK_INDEX,
				  .ifi_flags = loopback_flags(net) };
	struct rtnl_link_stats64 stats = { net->packets, net->packets, net->bytes, net->bytes };
	uint8_t state = net->up ? OPERATION_UNKNOWN : OPERATION_DOWN;

	netlink_begin(x, RTM_NEWLINK, &link, sizeof(link));
	ATTRIBUTE(x, IFLA_IFNAME, &LOOPBACK_NAME);
	put_number(x, IFLA_TXQLEN, LOOPBACK_QUEUE);
	ATTRIBUTE(x, IFLA_OPERSTATE, &state);
	ATTRIBUTE(x, IFLA_LINKMODE, &mode);
	put_number(x, IFLA_MTU, LOOPBACK_MTU);
	put_number(x, IFLA_GROUP, 0);
	ATTRIBUTE(x, IFLA_QDISC, &"noqueue");
	ATTRIBUTE(x, IFLA_ADDRESS, &hardware);
	ATTRIBUTE(x, IFLA_BROADCAST, &hardware);
	ATTRIBUTE(x, IFLA_STATS64, &stats);
	netlink_end(x);
}

/* Checks that the request is about the one interface there is. */
static int parse_link(struct reader body, struct ifinfomsg *ret)
{
	struct reader name;

	if (READ(&body, ret) < 0)
		return -EINVAL;
	if (ret->ifi_index > 0)
		return ret->ifi_index == LOOPBACK_INDEX ? 0 : -ENODEV;
	if (netlink_find(body, IFLA_IFNAME, &name) < 0)
		return -EINVAL;
	return strnlen((const char *)name.at, name.left) == strlen(LOOPBACK_NAME) &&
			       !memcmp(name.at, LOOPBACK_NAME, strlen(LOOPBACK_NAME))
		       ? 0
		       : -ENODEV;
}

static int get_link(struct netlink_exchange *x)
{
	struct ifinfomsg link;

	if (!x->dump)
		TRY(parse_link(x->body, &link));
	put_link(x);
	return 0;
}

static int set_link(struct netlink_exchange *x)
{
	struct ifinfomsg link;

	TRY(parse_link(x->body, &link));
	if (!link.ifi_flags && !link.ifi_change)
		return -EOPNOTSUPP;
	if (!link.ifi_change || (link.ifi_change & IFF_UP))
		x->net->up = link.ifi_flags & IFF_UP;
	return 0;
}

/* Whether a dump wants an entry for this address. */
static bool dump_wants(const struct netlink_exchange *x, struct in6_addr address)
{
	uint8_t family = x->body.left ? x->body.at[0] : AF_UNSPEC;

	return x->net->up &&
	       (family == family_of(address) || (family != AF_INET && family != AF_INET6));
}

static void put_address(struct netlink_exchange *x, struct in6_addr address, uint8_t prefix)
{
	static const struct ifa_cacheinfo forever = { UINT32_MAX, UINT32_MAX };
	struct ifaddrmsg entry = { family_of(address), prefix, IFA_F_PERMANENT, RT_SCOPE_HOST,
				   LOOPBACK_INDEX };

	if (!dump_wants(x, address))
		return;
	netlink_begin(x, RTM_NEWADDR, &entry, sizeof(entry));
	put_ip(x, IFA_ADDRESS, address);
	if (entry.ifa_family == AF_INET) {
		put_ip(x, IFA_LOCAL, address);
		ATTRIBUTE(x, IFA_LABEL, &LOOPBACK_NAME);
	}
	put_number(x, IFA_FLAGS, IFA_F_PERMANENT);
	ATTRIBUTE(x, IFA_CACHEINFO, &forever);
	netlink_end(x);
}

static int get_addresses(struct netlink_exchange *x)
{
	if (!x->dump)
		return -EOPNOTSUPP;
	put_address(x, v4(INADDR_LOOPBACK), LOOPBACK_PREFIX);
	put_address(x, in6addr_loopback, V6_BITS);
	/* Under AI_ADDRCONFIG, the C library looks up no name of a family that has only those. */
	if (x->net->governor) {
		put_address(x, v4(INADDR_LOOPBACK + 1), V4_BITS);
		put_address(x, (struct in6_addr){ .s6_addr = { 0xfe, 0x80, [15] = 1 } }, V6_BITS);
	}
	return 0;
}

/* The interface has its usual addresses whenever it is up, and can be given no other. */
static int add_address(struct netlink_exchange *x)
{
	struct reader body = x->body;
	struct in6_addr address;
	struct ifaddrmsg entry;

	if (READ(&body, &entry) < 0)
		return -EINVAL;
	if (entry.ifa_index != LOOPBACK_INDEX)
		return -ENODEV;
	TRY(find_ip(body, IFA_LOCAL, entry.ifa_family, &address));

	struct in6_addr usual =
		entry.ifa_family == AF_INET ? v4(INADDR_LOOPBACK) : in6addr_loopback;

	if (!IN6_ARE_ADDR_EQUAL(&address, &usual))
		return -EOPNOTSUPP;
	return x->net->up && !(x->header.nlmsg_flags & NLM_F_REPLACE) ? -EEXIST : 0;
}

static void put_route(struct netlink_exchange *x, struct in6_addr to, uint8_t prefix)
{
	struct rtmsg route = {
		.rtm_family = family_of(to),
		.rtm_dst_len = prefix,
		.rtm_table = RT_TABLE_LOCAL,
		.rtm_protocol = RTPROT_KERNEL,
		.rtm_scope = address_is_v4(&to) ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE,
		.rtm_type = RTN_LOCAL,
	};

	if (x->dump && !dump_wants(x, to))
		return;
	netlink_begin(x, RTM_NEWROUTE, &route, sizeof(route));
	put_number(x, RTA_TABLE, RT_TABLE_LOCAL);
	put_ip(x, RTA_DST, to);
	put_ip(x, RTA_PREFSRC, address_is_v4(&to) ? v4(INADDR_LOOPBACK) : to);
	put_number(x, RTA_OIF, LOOPBACK_INDEX);
	netlink_end(x);
}

static int get_route(struct netlink_exchange *x)
{
	struct reader body = x->body;
	struct in6_addr to;
	struct rtmsg route;

	if (READ(&body, &route) < 0)
		return -EINVAL;
	TRY(find_ip(body, RTA_DST, route.rtm_family, &to));
	if (!x->net->up || !address_is_loopback(&to))
		return -ENETUNREACH;
	put_route(x, to, address_is_v4(&to) ? V4_BITS : V6_BITS);
	return 0;
}

static int dump_routes(struct netlink_exchange *x)
{
	put_route(x, v4(LOOPBACK_NETWORK), LOOPBACK_PREFIX);
	put_route(x, v4(INADDR_LOOPBACK), V4_BITS);
	put_route(x, in6addr_loopback, V6_BITS);
	return 0;
}

int route_serve(struct netlink_exchange *x)
{
	if (x->net->broker)
		return route_serve_outside(x);
	switch (x->header.nlmsg_type) {
	case RTM_GETLINK:
		return get_link(x);
	case RTM_NEWLINK:
	case RTM_SETLINK:
		return set_link(x);
	case RTM_GETADDR:
		return get_addresses(x);
	case RTM_NEWADDR:
		return add_address(x);
	case RTM_GETROUTE:
		return x->dump ? dump_routes(x) : get_route(x);
	case RTM_GETNEIGH:
	case RTM_GETRULE:
	case RTM_GETQDISC:
		return x->dump ? 0 : -EOPNOTSUPP;
	default:
		log_unsupported("route netlink request %d", x->header.nlmsg_type);
		return -EOPNOTSUPP;
	}
}

ssize_t route_dump(struct network *net, uint16_t type, uint8_t family, char **ret)
{
	if (net->broker)
		return route_dump_outside(net, type, family, ret);

	SCOPED(heap) char *bytes = heap_buffer(DUMP_MAX);
	struct netlink_exchange x = { net, .header.nlmsg_type = type, .dump = true,
				      .body = reader_of(&family, sizeof(family)),
				      .reply = writer_of(bytes, DUMP_MAX) };

	TRY(bytes ? route_serve(&x) : -ENOMEM);
	*ret = MOVE(bytes);
	return (ssize_t)x.reply.wanted;
}

/* The options of IPv4 and IPv6. Those about routes and fragments are kept but change nothing here.
 */
#include "sentry/net/inet.h"
#include "sentry/net/objects.h"
#include "sentry/net/option.h"

enum {
	ECN_BITS = 3,
	V4_MTU = 65535,
	TO_ZERO = -1, /* as a row's `standard` */
};

const struct inet_options inet_default_options = {
	.ttl = DEFAULT_HOPS,
	.multicast_ttl = 1,
	.multicast_loop = 1,
	.multicast_all = 1,
	.mtu_discover = IP_PMTUDISC_WANT,
	.v6_hops = DEFAULT_HOPS,
	.v6_multicast_hops = 1,
	.v6_multicast_loop = 1,
	.v6_mtu_discover = IPV6_PMTUDISC_WANT,
};

#define ROW(level, name, field, ...)                                                               \
	{                                                                                          \
		level, name, offsetof(struct inet_socket, options.field), __VA_ARGS__              \
	}

const struct option_row inet_option_rows[] = {
	ROW(SOL_IP, IP_TTL, ttl, false, 1, UINT8_MAX, DEFAULT_HOPS),
	ROW(SOL_IP, IP_TOS, tos, false, INT32_MIN, INT32_MAX),
	ROW(SOL_IP, IP_MULTICAST_TTL, multicast_ttl, false, 0, UINT8_MAX, 1),
	ROW(SOL_IP, IP_MULTICAST_LOOP, multicast_loop, true),
	ROW(SOL_IP, IP_MULTICAST_ALL, multicast_all, false, 0, 1),
	ROW(SOL_IP, IP_MTU_DISCOVER, mtu_discover, false, IP_PMTUDISC_DONT, IP_PMTUDISC_OMIT),
	ROW(SOL_IP, IP_FREEBIND, free_bind, true),
	ROW(SOL_IP, IP_BIND_ADDRESS_NO_PORT, bind_no_port, true),
	ROW(SOL_IP, IP_PKTINFO, want_info, true),
	ROW(SOL_IP, IP_RECVTTL, want_ttl, true),
	ROW(SOL_IP, IP_RECVTOS, want_tos, true),
	ROW(SOL_IP, IP_RECVORIGDSTADDR, want_destination, true),
	ROW(SOL_IP, IP_RECVERR, want_errors, true),
	ROW(SOL_IPV6, IPV6_V6ONLY, v6_only, true),
	ROW(SOL_IPV6, IPV6_UNICAST_HOPS, v6_hops, false, 0, UINT8_MAX, DEFAULT_HOPS),
	ROW(SOL_IPV6, IPV6_TCLASS, v6_class, false, 0, UINT8_MAX, TO_ZERO),
	ROW(SOL_IPV6, IPV6_MULTICAST_HOPS, v6_multicast_hops, false, 0, UINT8_MAX, 1),
	ROW(SOL_IPV6, IPV6_MULTICAST_LOOP, v6_multicast_loop, false, 0, 1),
	ROW(SOL_IPV6, IPV6_MULTICAST_IF, v6_multicast_index, false, 0, LOOPBACK_INDEX),
	ROW(SOL_IPV6, IPV6_MTU_DISCOVER, v6_mtu_discover, false, IPV6_PMTUDISC_DONT,
	    IPV6_PMTUDISC_OMIT),
	ROW(SOL_IPV6, IPV6_DONTFRAG, v6_dont_fragment, true),
	ROW(SOL_IPV6, IPV6_FREEBIND, free_bind, true),
	ROW(SOL_IPV6, IPV6_RECVPKTINFO, v6_want_info, true),
	ROW(SOL_IPV6, IPV6_RECVHOPLIMIT, v6_want_hops, true),
	ROW(SOL_IPV6, IPV6_RECVTCLASS, v6_want_class, true),
	ROW(SOL_IPV6, IPV6_RECVORIGDSTADDR, v6_want_destination, true),
	ROW(SOL_IPV6, IPV6_RECVERR, v6_want_errors, true),
	ROW(SOL_IPV6, IPV6_RECVHOPOPTS, v6_want_extensions[0], true),
	ROW(SOL_IPV6, IPV6_RECVDSTOPTS, v6_want_extensions[1], true),
	ROW(SOL_IPV6, IPV6_RECVRTHDR, v6_want_extensions[2], true),
	ROW(SOL_IPV6, IPV6_RECVPATHMTU, v6_want_extensions[3], true),
	{ 0 },
};

static bool has_level(const struct socket *s, int level)
{
	return level == SOL_IP || (level == SOL_IPV6 && s->family == AF_INET6);
}

static bool is_option(const struct option *o, int level, int name)
{
	return o->level == level && o->name == name;
}

int inet_get_option(struct socket *s, struct option *o)
{
	if (!has_level(s, o->level))
		return s->family == AF_INET ? -EOPNOTSUPP : -ENOPROTOOPT;
	if (is_option(o, SOL_IP, IP_MTU) || is_option(o, SOL_IPV6, IPV6_MTU)) {
		if (!inet_of(s)->connected)
			return -ENOTCONN;
		return option_int_out(o, o->level == SOL_IP ? V4_MTU : LOOPBACK_MTU);
	}
	if (is_option(o, SOL_IP, IP_OPTIONS))
		return option_out(o, "", 0);
	return option_row_get(option_find(inet_option_rows, o), s, o);
}

int inet_set_option(struct socket *s, const struct option *o)
{
	struct inet_socket *inet = inet_of(s);

	if (!has_level(s, o->level))
		return -ENOPROTOOPT;
	if (is_option(o, SOL_IPV6, IPV6_V6ONLY) && inet->has_port)
		return -EINVAL;
	if (is_option(o, SOL_IP, IP_OPTIONS) && !o->len)
		return 0;
	TRY(option_row_set(option_find(inet_option_rows, o), s, o));
	inet->options.tos &= s->type == SOCK_STREAM ? UINT8_MAX & ~ECN_BITS : UINT8_MAX;
	return 0;
}

/* Route netlink in a namespace that has a broker: the host's answers, and no changes. */
#include <linux/rtnetlink.h>

#include "lib/log.h"
#include "sentry/net/broker.h"
#include "sentry/net/netlink.h"
#include "sentry/sync/heap.h"

/* What Linux does not know as a family, it takes for all of them. */
ssize_t route_dump_outside(struct network *net, uint16_t type, uint8_t family, char **ret)
{
	bool known = type != RTM_GETLINK && (family == AF_INET || family == AF_INET6);

	return broker_fetch(
		net, &(struct broker_request){ BROKER_DUMP, known ? family : AF_UNSPEC, type },
		ret);
}

static void relay(struct netlink_exchange *x, const struct nlmsghdr *header, struct reader body)
{
	if (sizeof(*header) + NLMSG_ALIGN(body.left) > x->reply.capacity) {
		log_unsupported("a route netlink message of %zu bytes", body.left);
		return;
	}
	if (x->reply.wanted + sizeof(*header) + NLMSG_ALIGN(body.left) > x->reply.capacity)
		netlink_flush(x);
	netlink_begin(x, header->nlmsg_type, body.at, body.left);
	netlink_end(x);
}

static int relay_all(struct netlink_exchange *x, const char *answer, ssize_t len)
{
	struct reader messages = reader_of(answer, TRY(len)), body;
	struct nlmsghdr header;

	while (netlink_next(&messages, &header, &body))
		relay(x, &header, body);
	return 0;
}

static int get_all(struct netlink_exchange *x)
{
	SCOPED(heap) char *answer = NULL;
	uint8_t family = x->body.left ? x->body.at[0] : AF_UNSPEC;
	ssize_t len = route_dump_outside(x->net, x->header.nlmsg_type, family, &answer);

	return relay_all(x, answer, len);
}

/* 1 if the request is about this link, by its index or else by its name. */
static int names_link(struct reader request, struct reader link)
{
	struct ifinfomsg wanted, found;
	struct reader name, other;

	if (READ(&request, &wanted) < 0 || READ(&link, &found) < 0)
		return -EINVAL;
	if (wanted.ifi_index > 0)
		return wanted.ifi_index == found.ifi_index;
	if (netlink_find(request, IFLA_IFNAME, &name) < 0 ||
	    netlink_find(link, IFLA_IFNAME, &other) < 0)
		return -EINVAL;

	size_t len = strnlen((const char *)name.at, name.left);

	return len + 1 == other.left && !memcmp(name.at, other.at, len);
}

static int get_link(struct netlink_exchange *x)
{
	SCOPED(heap) char *answer = NULL;
	size_t len = TRY(route_dump_outside(x->net, RTM_GETLINK, AF_UNSPEC, &answer));
	struct reader messages = reader_of(answer, len), body;
	struct nlmsghdr header;

	while (netlink_next(&messages, &header, &body)) {
		if (TRY(names_link(x->body, body))) {
			relay(x, &header, body);
			return 0;
		}
	}
	return -ENODEV;
}

static int get_route(struct netlink_exchange *x)
{
	SCOPED(heap) char *answer = NULL;
	struct broker_request request = { BROKER_ROUTE };
	union broker_address *to = &request.address;
	struct reader body = x->body, value;
	struct rtmsg route;

	if (READ(&body, &route) < 0 || netlink_find(body, RTA_DST, &value) < 0)
		return -EINVAL;
	to->any.sa_family = route.rtm_family;
	if ((route.rtm_family == AF_INET ? READ(&value, &to->in.sin_addr)
					 : READ(&value, &to->in6.sin6_addr)) < 0)
		return -EINVAL;

	ssize_t len = broker_fetch(x->net, &request, &answer);

	return relay_all(x, answer, len);
}

int route_serve_outside(struct netlink_exchange *x)
{
	if (x->dump)
		return x->header.nlmsg_type == RTM_GETQDISC ? 0 : get_all(x);
	if (x->header.nlmsg_type == RTM_GETLINK)
		return get_link(x);
	if (x->header.nlmsg_type == RTM_GETROUTE)
		return get_route(x);
	log_unsupported("route netlink request %d on an outside network", x->header.nlmsg_type);
	return -EOPNOTSUPP;
}

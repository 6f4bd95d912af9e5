#include "sentry/net/device.h"

#include <linux/rtnetlink.h>

#include "sentry/net/netlink.h"
#include "sentry/sync/heap.h"

/* Leaves what the attribute does not cover as it was. Returns how much it did. */
static size_t copy_attribute(struct reader attributes, uint16_t type, void *dst, size_t room)
{
	struct reader value;

	if (netlink_find(attributes, type, &value) < 0)
		return 0;
	memcpy(dst, value.at, MIN(room, value.left));
	return MIN(room, value.left);
}

#define COPY_ATTRIBUTE(attributes, type, dst) copy_attribute(attributes, type, dst, sizeof(*(dst)))

static int parse_device(struct reader body, void *entry)
{
	struct device *d = entry;
	struct ifinfomsg link;

	TRY(READ(&body, &link));
	d->index = d->link = link.ifi_index;
	d->type = link.ifi_type;
	d->flags = link.ifi_flags;
	copy_attribute(body, IFLA_IFNAME, d->name, sizeof(d->name) - 1);
	d->address_len = (uint8_t)COPY_ATTRIBUTE(body, IFLA_ADDRESS, &d->address);
	COPY_ATTRIBUTE(body, IFLA_BROADCAST, &d->broadcast);
	COPY_ATTRIBUTE(body, IFLA_LINK, &d->link);
	COPY_ATTRIBUTE(body, IFLA_MTU, &d->mtu);
	COPY_ATTRIBUTE(body, IFLA_TXQLEN, &d->queue_len);
	COPY_ATTRIBUTE(body, IFLA_OPERSTATE, &d->state);
	COPY_ATTRIBUTE(body, IFLA_STATS64, &d->stats);
	return 0;
}

static int parse_address(struct reader body, void *entry)
{
	struct device_address *a = entry;
	struct ifaddrmsg address;

	TRY(READ(&body, &address));
	a->mask = htonl((uint32_t) ~((uint64_t)UINT32_MAX >> MIN(address.ifa_prefixlen, 32)));
	copy_attribute(body, IFA_LABEL, a->label, sizeof(a->label) - 1);
	COPY_ATTRIBUTE(body, IFA_LOCAL, &a->local);
	COPY_ATTRIBUTE(body, IFA_ADDRESS, &a->peer);
	COPY_ATTRIBUTE(body, IFA_BROADCAST, &a->broadcast);
	return 0;
}

static size_t count_messages(struct reader messages)
{
	struct nlmsghdr header;
	struct reader body;
	size_t count = 0;

	while (netlink_next(&messages, &header, &body))
		count++;
	return count;
}

static ssize_t list(struct network *net, uint16_t type, uint8_t family, size_t size,
		    int (*parse)(struct reader body, void *entry), void **ret)
{
	SCOPED(heap) char *dump = NULL;
	size_t len = TRY(route_dump(net, type, family, &dump));
	struct reader messages = reader_of(dump, len), body;
	SCOPED(heap) char *entries = heap_array(count_messages(messages) + 1, size);
	struct nlmsghdr header;
	ssize_t count = 0;

	if (!entries)
		return -ENOMEM;
	while (netlink_next(&messages, &header, &body))
		TRY(parse(body, entries + size * count++));
	*ret = MOVE(entries);
	return count;
}

ssize_t devices_list(struct network *net, struct device **ret)
{
	return list(net, RTM_GETLINK, AF_UNSPEC, sizeof(**ret), parse_device, (void **)ret);
}

ssize_t device_addresses_list(struct network *net, struct device_address **ret)
{
	return list(net, RTM_GETADDR, AF_INET, sizeof(**ret), parse_address, (void **)ret);
}

int device_find(struct network *net, const char *name, uint32_t index, struct device *ret)
{
	SCOPED(heap) struct device *all = NULL;

	for (size_t i = 0, count = TRY(devices_list(net, &all)); i < count; i++) {
		if (name ? !strcmp(all[i].name, name) : all[i].index == index) {
			*ret = all[i];
			return 0;
		}
	}
	return -ENODEV;
}

/*
 * A namespace's interfaces and IPv4 addresses, as the ioctls and /sys show them: the broker's news
 * if there is a broker, and otherwise the loopback interface. The functions yield.
 */
#pragma once

#include <linux/if_link.h>
#include <netinet/in.h>

#include "sentry/net/network.h"

enum {
	DEVICE_NAME_SIZE = 16,
	DEVICE_ADDRESS_MAX = 32,
};

struct device {
	char name[DEVICE_NAME_SIZE];
	uint32_t index, link, type, flags, mtu, queue_len;
	uint8_t state, address_len;
	uint8_t address[DEVICE_ADDRESS_MAX], broadcast[DEVICE_ADDRESS_MAX];
	struct rtnl_link_stats64 stats;
};

struct device_address {
	char label[DEVICE_NAME_SIZE];
	in_addr_t local, peer, broadcast, mask;
};

/* Each returns how many there are, in a block that is the caller's. */
MUST_USE ssize_t devices_list(struct network *net, struct device **ret);
MUST_USE ssize_t device_addresses_list(struct network *net, struct device_address **ret);

/* By its name or, if that is NULL, by its index. -ENODEV if there is none. */
MUST_USE int device_find(struct network *net, const char *name, uint32_t index, struct device *ret);

#include "sentry/net/network.h"

#include <linux/if.h>

#include "sentry/kernel/container.h"
#include "sentry/kernel/system.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"

static const struct network_settings default_settings = {
	.somaxconn = 4096,
	.max_dgram_qlen = 10,
	.unprivileged_port_start = 1024,
	.port_range = { 32768, 60999 },
	.ping_group_range = { 1, 0 },
};

static void network_destroy(struct ns_part *part)
{
	struct network *net = CONTAINER_OF(part, struct network, part);

	heap_free(net->unreached);
	heap_free(net);
}

int network_of(const struct container *c, struct namespace *ns, struct network **ret)
{
	if (!ns->parts[NS_PART_NET]) {
		struct network *net = NEW(struct network);

		if (!net)
			return -ENOMEM;
		net->part.destroy = network_destroy;
		net->ns = ns;
		net->up = ns == c->ns->net;
		net->settings = default_settings;
		random_bytes(&net->next_port, sizeof(net->next_port));
		ns->parts[NS_PART_NET] = &net->part;
	}
	*ret = CONTAINER_OF(ns->parts[NS_PART_NET], struct network, part);
	return 0;
}

bool network_capable(const struct network *net, const struct cred *cred, int cap)
{
	return cred_ns_capable(cred, net->ns->owner, cap);
}

unsigned loopback_flags(const struct network *net)
{
	return IFF_LOOPBACK | (net->up ? IFF_UP | IFF_RUNNING | IFF_LOWER_UP : 0);
}

/* The network's interfaces in /sys. A member's number is its index. */
#include <linux/if.h>

#include "sentry/net/device.h"
#include "sentry/procfs/tables.h"
#include "sentry/sync/heap.h"

/* The flags that Linux works out when asked, and does not keep. */
#define VOLATILE_FLAGS (IFF_RUNNING | IFF_LOWER_UP | IFF_DORMANT)

static int device_in_view(const struct view *v, const char *name, struct device *ret)
{
	struct network *net;

	TRY(network_in_view(v, &net));
	return device_find(net, name, v->number, ret);
}

static int next_device(const struct view *parent, int from)
{
	SCOPED(heap) struct device *all = NULL;
	struct network *net;
	uint32_t least = UINT32_MAX;

	if (network_in_view(parent, &net) < 0)
		return -1;
	for (ssize_t i = 0, count = devices_list(net, &all); i < count; i++) {
		if (all[i].index >= (uint32_t)from)
			least = MIN(least, all[i].index);
	}
	return (int)least;
}

static int index_of(const struct view *parent, const char *name)
{
	struct device d;

	return device_in_view(parent, name, &d) < 0 ? -1 : (int)d.index;
}

static int show_name(const struct view *v, struct writer *w)
{
	struct device d;

	TRY(device_in_view(v, NULL, &d));
	writer_text(w, d.name);
	return 0;
}

static int show_link(const struct view *v, struct writer *w)
{
	writer_text(w, "../../devices/virtual/net/");
	return show_name(v, w);
}

enum property {
	ADDRESS,
	ADDRESS_LEN,
	BROADCAST,
	CARRIER,
	FLAGS,
	INDEX,
	LINK_INDEX,
	MTU,
	QUEUE_LEN,
	STATE,
	TYPE,
};

static void write_property(const struct device *d, enum property property, struct writer *w)
{
	static const char *const states[] = { "unknown", "notpresent", "down", "lowerlayerdown",
					      "testing", "dormant",    "up" };
	const uint32_t numbers[] = {
		[ADDRESS_LEN] = d->address_len,
		[CARRIER] = (d->flags & IFF_LOWER_UP) != 0,
		[INDEX] = d->index,
		[LINK_INDEX] = d->link,
		[MTU] = d->mtu,
		[QUEUE_LEN] = d->queue_len,
		[TYPE] = d->type,
	};

	if (property == ADDRESS || property == BROADCAST) {
		for (size_t i = 0; i < d->address_len; i++)
			writer_printf(w, "%s%02x", i ? ":" : "",
				      (property == ADDRESS ? d->address : d->broadcast)[i]);
	} else if (property == FLAGS) {
		writer_printf(w, "%#x", d->flags & ~VOLATILE_FLAGS);
	} else if (property == STATE) {
		writer_text(w, states[d->state < ARRAY_SIZE(states) ? d->state : 0]);
	} else {
		writer_printf(w, "%u", numbers[property]);
	}
}

static int show_property(const struct view *v, struct writer *w)
{
	struct device d;

	TRY(device_in_view(v, NULL, &d));
	write_property(&d, v->node->value, w);
	writer_text(w, "\n");
	return 0;
}

static int show_counter(const struct view *v, struct writer *w)
{
	struct device d;

	TRY(device_in_view(v, NULL, &d));
	writer_printf(w, "%lu\n", *(uint64_t *)((char *)&d.stats + v->node->value));
	return 0;
}

#define COUNTER(name) SHOW(#name, show_counter, .value = offsetof(struct rtnl_link_stats64, name))
#define PROPERTY(name, id) SHOW(name, show_property, .value = (id))

static const struct node statistics_rows[] = {
	COUNTER(collisions),
	COUNTER(multicast),
	COUNTER(rx_bytes),
	COUNTER(rx_dropped),
	COUNTER(rx_errors),
	COUNTER(rx_packets),
	COUNTER(tx_bytes),
	COUNTER(tx_dropped),
	COUNTER(tx_errors),
	COUNTER(tx_packets),
	{ 0 },
};

static const struct node property_rows[] = {
	PROPERTY("addr_len", ADDRESS_LEN),
	PROPERTY("address", ADDRESS),
	PROPERTY("broadcast", BROADCAST),
	PROPERTY("carrier", CARRIER),
	PROPERTY("flags", FLAGS),
	PROPERTY("ifindex", INDEX),
	PROPERTY("iflink", LINK_INDEX),
	PROPERTY("mtu", MTU),
	PROPERTY("operstate", STATE),
	DIRECTORY("statistics", statistics_rows),
	PROPERTY("tx_queue_len", QUEUE_LEN),
	PROPERTY("type", TYPE),
	{ 0 },
};

static const struct node_ops family_ops = {
	.next = next_device,
	.number_of = index_of,
	.show_name = show_name,
};

const struct node net_device_rows[] = { DIRECTORY("", property_rows, .ops = &family_ops), { 0 } };
const struct node net_class_rows[] = { LINK("", show_link, .ops = &family_ops), { 0 } };

/* The old way to ask about interfaces: by ioctl. */
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>

#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/net/device.h"
#include "sentry/net/socket.h"
#include "sentry/sync/heap.h"

static void set_v4(struct sockaddr *field, in_addr_t address)
{
	struct sockaddr_in in = { AF_INET, .sin_addr = { address } };

	memcpy(field, &in, sizeof(in));
}

static int list_interfaces(struct network *net, struct task *t, gptr arg)
{
	SCOPED(heap) struct device_address *all = NULL;
	struct abi_ifconf list;

	TRY(COPY_IN(t, &list, arg));

	size_t count = TRY(device_addresses_list(net, &all));

	if (list.buffer.addr)
		count = MIN(count, MAX(list.len, 0) / sizeof(struct ifreq));
	for (size_t i = 0; list.buffer.addr && i < count; i++) {
		struct ifreq entry = { 0 };

		memcpy(entry.ifr_name, all[i].label, sizeof(entry.ifr_name));
		set_v4(&entry.ifr_addr, all[i].local);
		TRY(COPY_OUT(t, gptr_add(list.buffer, i * sizeof(entry)), &entry));
	}
	list.len = (int)(count * sizeof(struct ifreq));
	return COPY_OUT(t, arg, &list.len);
}

static in_addr_t address_asked(const struct device_address *a, unsigned request)
{
	switch (request) {
	case SIOCGIFADDR:
		return a->local;
	case SIOCGIFDSTADDR:
		return a->peer;
	case SIOCGIFBRDADDR:
		return a->broadcast;
	default:
		return a->mask;
	}
}

static int get_address(const struct socket *s, unsigned request, struct ifreq *r)
{
	SCOPED(heap) struct device_address *all = NULL;

	if (s->family != AF_INET)
		return -ENOTTY;
	for (size_t i = 0, count = TRY(device_addresses_list(s->net, &all)); i < count; i++) {
		if (!strcmp(all[i].label, r->ifr_name)) {
			set_v4(&r->ifr_addr, address_asked(&all[i], request));
			return 0;
		}
	}
	return -EADDRNOTAVAIL;
}

static int answer(const struct socket *s, const struct device *d, unsigned request, struct ifreq *r)
{
	switch (request) {
	case SIOCGIFNAME:
		memcpy(r->ifr_name, d->name, sizeof(r->ifr_name));
		return 0;
	case SIOCGIFINDEX:
		r->ifr_ifindex = (int)d->index;
		return 0;
	case SIOCGIFFLAGS:
		r->ifr_flags = (short)d->flags;
		return 0;
	case SIOCGIFMTU:
		r->ifr_mtu = (int)d->mtu;
		return 0;
	case SIOCGIFTXQLEN:
		r->ifr_qlen = (int)d->queue_len;
		return 0;
	case SIOCGIFHWADDR:
		r->ifr_hwaddr.sa_family = (sa_family_t)d->type;
		memcpy(r->ifr_hwaddr.sa_data, d->address, sizeof(r->ifr_hwaddr.sa_data));
		return 0;
	case SIOCGIFMETRIC:
	case SIOCGIFMAP:
		memset(&r->ifr_ifru, 0, sizeof(r->ifr_ifru));
		return 0;
	case SIOCGIFADDR:
	case SIOCGIFDSTADDR:
	case SIOCGIFBRDADDR:
	case SIOCGIFNETMASK:
		return get_address(s, request, r);
	default:
		return -EOPNOTSUPP;
	}
}

static bool is_change(unsigned request)
{
	return request == SIOCSIFFLAGS || request == SIOCSIFADDR || request == SIOCSIFNETMASK ||
	       request == SIOCSIFMTU || request == SIOCSIFNAME || request == SIOCSIFHWADDR;
}

/* What follows a colon in a name is the label of an address. */
static int find(struct network *net, unsigned request, const struct ifreq *r, struct device *ret)
{
	char name[IFNAMSIZ] = "";

	if (request == SIOCGIFNAME)
		return r->ifr_ifindex > 0 ? device_find(net, NULL, r->ifr_ifindex, ret) : -ENODEV;
	memcpy(name, r->ifr_name, strcspn(r->ifr_name, ":"));
	return device_find(net, name, 0, ret);
}

int interface_ioctl(struct socket *s, struct task *t, unsigned request, gptr arg)
{
	struct device device;
	struct ifreq r;

	if (request == SIOCGIFCONF)
		return list_interfaces(s->net, t, arg);
	if (request < SIOCGIFNAME || request > SIOCSIFMAP)
		return -ENOTTY;
	TRY(COPY_IN(t, &r, arg));
	r.ifr_name[IFNAMSIZ - 1] = '\0';
	if (is_change(request) && !network_capable(s->net, t->cred, CAP_NET_ADMIN))
		return -EPERM;
	TRY(find(s->net, request, &r, &device));
	if (request == SIOCSIFFLAGS && !s->net->broker) {
		s->net->up = r.ifr_flags & IFF_UP;
		return 0;
	}
	TRY(answer(s, &device, request, &r));
	return COPY_OUT(t, arg, &r);
}

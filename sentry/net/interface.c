/* The old way to ask about interfaces: by ioctl. */
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>

#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/net/socket.h"

static void set_v4(struct sockaddr *field, in_addr_t address)
{
	struct sockaddr_in in = { AF_INET, .sin_addr = { htonl(address) } };

	memcpy(field, &in, sizeof(in));
}

static int list_interfaces(const struct network *net, struct task *t, gptr arg)
{
	struct ifreq entry = { .ifr_name = LOOPBACK_NAME };
	struct abi_ifconf list;

	TRY(COPY_IN(t, &list, arg));
	set_v4(&entry.ifr_addr, INADDR_LOOPBACK);
	list.len = net->up && (!list.buffer.addr || list.len >= (int)sizeof(entry)) ? sizeof(entry)
										    : 0;
	if (list.buffer.addr)
		TRY(copy_out(t, list.buffer, &entry, list.len));
	return COPY_OUT(t, arg, &list.len);
}

static int get_address(const struct socket *s, struct ifreq *r, in_addr_t address)
{
	if (s->family != AF_INET)
		return -ENOTTY;
	if (!s->net->up)
		return -EADDRNOTAVAIL;
	set_v4(&r->ifr_addr, address);
	return 0;
}

static int answer(const struct socket *s, unsigned request, struct ifreq *r)
{
	switch (request) {
	case SIOCGIFINDEX:
		r->ifr_ifindex = LOOPBACK_INDEX;
		return 0;
	case SIOCGIFFLAGS:
		r->ifr_flags = (short)loopback_flags(s->net);
		return 0;
	case SIOCGIFMTU:
		r->ifr_mtu = LOOPBACK_MTU;
		return 0;
	case SIOCGIFTXQLEN:
		r->ifr_qlen = LOOPBACK_QUEUE;
		return 0;
	case SIOCGIFHWADDR:
		r->ifr_hwaddr = (struct sockaddr){ ARPHRD_LOOPBACK };
		return 0;
	case SIOCGIFMETRIC:
	case SIOCGIFMAP:
		memset(&r->ifr_ifru, 0, sizeof(r->ifr_ifru));
		return 0;
	case SIOCGIFADDR:
	case SIOCGIFDSTADDR:
		return get_address(s, r, INADDR_LOOPBACK);
	case SIOCGIFBRDADDR:
		return get_address(s, r, INADDR_ANY);
	case SIOCGIFNETMASK:
		return get_address(s, r, IN_CLASSA_NET);
	default:
		return -EOPNOTSUPP;
	}
}

static bool is_change(unsigned request)
{
	return request == SIOCSIFFLAGS || request == SIOCSIFADDR || request == SIOCSIFNETMASK ||
	       request == SIOCSIFMTU || request == SIOCSIFNAME || request == SIOCSIFHWADDR;
}

int interface_ioctl(struct socket *s, struct task *t, unsigned request, gptr arg)
{
	struct ifreq r;

	if (request == SIOCGIFCONF)
		return list_interfaces(s->net, t, arg);
	if (request < SIOCGIFNAME || request > SIOCSIFMAP)
		return -ENOTTY;
	TRY(COPY_IN(t, &r, arg));
	if (is_change(request) && !network_capable(s->net, t->cred, CAP_NET_ADMIN))
		return -EPERM;
	if (request == SIOCGIFNAME) {
		strncpy(r.ifr_name, LOOPBACK_NAME, sizeof(r.ifr_name));
		return r.ifr_ifindex == LOOPBACK_INDEX ? COPY_OUT(t, arg, &r) : -ENODEV;
	}
	if (strncmp(r.ifr_name, LOOPBACK_NAME, sizeof(r.ifr_name)) != 0)
		return -ENODEV;
	if (request == SIOCSIFFLAGS) {
		s->net->up = r.ifr_flags & IFF_UP;
		return 0;
	}
	TRY(answer(s, request, &r));
	return COPY_OUT(t, arg, &r);
}

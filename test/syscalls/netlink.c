/* Route netlink, and the ioctls about interfaces. */
#include <ifaddrs.h>
#include <net/if.h>
#include <sched.h>

#include <linux/rtnetlink.h>

#include "test/syscalls/sockets.h"

struct link_request {
	struct nlmsghdr header;
	struct ifinfomsg link;
};

static struct nlmsghdr *ask(int fd, uint16_t type, uint16_t flags, struct ifinfomsg link)
{
	struct link_request r = { { sizeof(r), type, NLM_F_REQUEST | flags, 77 }, link };
	struct nlmsghdr *reply = map_pages(4);

	CHECK_EQ(write(fd, &r, sizeof(r)), sizeof(r));
	OK(read(fd, reply, 4 * (size_t)PAGE));
	CHECK_EQ(reply->nlmsg_seq, 77);
	return reply;
}

static int error_in(const struct nlmsghdr *reply)
{
	CHECK_EQ(reply->nlmsg_type, NLMSG_ERROR);
	return -((const struct nlmsgerr *)NLMSG_DATA(reply))->error;
}

static int route_socket(void)
{
	return OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
}

static uint32_t bind_anywhere(int fd)
{
	struct sockaddr_nl address = { AF_NETLINK };

	OK(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	OK(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }));
	return address.nl_pid;
}

TEST(c_library_finds_the_loopback_addresses)
{
	struct ifaddrs *list;
	int found = 0;

	OK(getifaddrs(&list));
	for (; list; list = list->ifa_next) {
		int family = list->ifa_addr ? list->ifa_addr->sa_family : AF_UNSPEC;
		struct name expected = ip_name(family == AF_INET ? "127.0.0.1" : "::1", 0);

		if (family != AF_INET && family != AF_INET6)
			continue;
		CHECK_STR(list->ifa_name, "lo");
		CHECK_MEM(list->ifa_addr, &expected.any, expected.len);
		found++;
	}
	CHECK_EQ(found, 2);
}

TEST(first_socket_is_numbered_after_its_process)
{
	CHECK_EQ(bind_anywhere(route_socket()), getpid());
	CHECK_NE(bind_anywhere(route_socket()), getpid());
	FAILS(socket(AF_NETLINK, SOCK_STREAM, NETLINK_ROUTE), ESOCKTNOSUPPORT);
}

TEST(link_can_be_read_but_not_changed)
{
	int fd = route_socket();
	struct nlmsghdr *reply = ask(fd, RTM_GETLINK, 0, (struct ifinfomsg){ .ifi_index = 1 });

	CHECK_EQ(reply->nlmsg_type, RTM_NEWLINK);
	CHECK(((struct ifinfomsg *)NLMSG_DATA(reply))->ifi_flags & IFF_LOOPBACK);
	CHECK_EQ(error_in(ask(fd, RTM_GETLINK, 0, (struct ifinfomsg){ .ifi_index = 999 })), ENODEV);
	CHECK_EQ(error_in(ask(fd, RTM_SETLINK, 0, (struct ifinfomsg){ .ifi_index = 1 })), EPERM);
}

TEST(malformed_request_is_ignored)
{
	struct nlmsghdr header = { 4096, RTM_GETLINK, NLM_F_REQUEST | NLM_F_ACK };
	int fd = route_socket();

	CHECK_EQ(write(fd, &header, sizeof(header)), sizeof(header));
	header.nlmsg_len = 1;
	CHECK_EQ(write(fd, &header, sizeof(header)), sizeof(header));
	CHECK_EQ(events_now(fd), POLLOUT);
}

TEST(new_namespace_is_apart_and_starts_down)
{
	struct name outer = name_of(listening(SOCK_STREAM, ip_name("127.0.0.1", 0), 1));
	struct ifinfomsg up = { .ifi_index = 1, .ifi_flags = IFF_UP, .ifi_change = IFF_UP };

	OK(unshare(CLONE_NEWUSER | CLONE_NEWNET));

	int fd = OK(socket(AF_INET, SOCK_STREAM, 0));

	FAILS(connect_to(fd, outer), ENETUNREACH);
	CHECK_EQ(error_in(ask(route_socket(), RTM_NEWLINK, NLM_F_ACK, up)), 0);
	FAILS(connect_to(fd, outer), ECONNREFUSED);
}

TEST(ioctls_describe_the_interface)
{
	int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
	struct name loopback = ip_name("127.0.0.1", 0);
	struct ifreq entries[4], r = { .ifr_ifindex = 1 };
	struct ifconf list = { sizeof(entries), .ifc_req = entries };

	OK(ioctl(fd, SIOCGIFCONF, &list));
	CHECK_EQ(list.ifc_len, sizeof(r));
	CHECK_MEM(&entries[0].ifr_addr, &loopback.any, loopback.len);
	OK(ioctl(fd, SIOCGIFNAME, &r));
	CHECK_STR(r.ifr_name, "lo");
	OK(ioctl(fd, SIOCGIFFLAGS, &r));
	CHECK_EQ(r.ifr_flags, IFF_UP | IFF_LOOPBACK | IFF_RUNNING);
	FAILS(ioctl(fd, SIOCSIFFLAGS, &r), EPERM);
	FAILS(ioctl(fd, SIOCGIFMTU, &(struct ifreq){ .ifr_name = "missing" }), ENODEV);
	FAILS(ioctl(fd, SIOCGIFMTU, BAD_POINTER), EFAULT);
}

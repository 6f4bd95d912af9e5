/* Hoards of sockets, and of what waits in them. */
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "test/limits/hoarder.h"

static char bytes[60000];
static int subject;
static struct sockaddr_in place;

HOARD(unix_buffers, .errors = { ENOMEM, ENOBUFS })
{
	int ends[2];

	STEP(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	return write(ends[0], bytes, sizeof(bytes));
}

HOARD(unix_names, .errors = { ENOMEM, ENOBUFS })
{
	struct sockaddr_un name = { AF_UNIX };

	strcpy(name.sun_path + 1, numbered("name", nth));
	return bind(STEP(socket(AF_UNIX, SOCK_DGRAM, 0)), (struct sockaddr *)&name, sizeof(name));
}

static long bind_loopback(int type)
{
	int fd = STEP(socket(AF_INET, type, 0));

	place = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	STEP(bind(fd, (struct sockaddr *)&place, sizeof(place)));
	STEP(getsockname(fd, (struct sockaddr *)&place, &(socklen_t){ sizeof(place) }));
	return fd;
}

static void listen_on_loopback(void)
{
	subject = OK(bind_loopback(SOCK_STREAM));
	OK(listen(subject, 1));
}

static long connect_and_accept(void)
{
	int fd = STEP(socket(AF_INET, SOCK_STREAM, 0));

	STEP(connect(fd, (struct sockaddr *)&place, sizeof(place)));
	STEP(accept(subject, NULL, NULL));
	return fd;
}

HOARD(tcp_connections, .prepare = listen_on_loopback, .errors = { ENOMEM, ENOBUFS, ECONNREFUSED })
{
	return connect_and_accept();
}

HOARD(tcp_buffers, .prepare = listen_on_loopback, .errors = { ENOMEM, ENOBUFS, ECONNREFUSED })
{
	return send(STEP(connect_and_accept()), bytes, sizeof(bytes), MSG_DONTWAIT);
}

HOARD(udp_ports, .errors = { ENOMEM, ENOBUFS })
{
	return bind_loopback(SOCK_DGRAM);
}

static long send_to_self(void)
{
	int fd = STEP(bind_loopback(SOCK_DGRAM));

	return sendto(fd, bytes, sizeof(bytes), 0, (struct sockaddr *)&place, sizeof(place));
}

HOARD(udp_buffers, .errors = { ENOMEM, ENOBUFS })
{
	return send_to_self();
}

/* These two run in a container that has a network. */
HOARD(brokered_tcp_buffers, .prepare = listen_on_loopback, .errors = { ENFILE })
{
	return send(STEP(connect_and_accept()), bytes, sizeof(bytes), MSG_DONTWAIT);
}

HOARD(brokered_udp_buffers, .errors = { ENFILE })
{
	return send_to_self();
}

HOARD(netlink_answers, .errors = { ENOMEM, ENOBUFS })
{
	struct {
		struct nlmsghdr header;
		struct ifinfomsg body;
	} request = { { sizeof(request), RTM_GETLINK, NLM_F_REQUEST | NLM_F_DUMP } };

	return send(STEP(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE)), &request, sizeof(request),
		    0);
}

static long send_descriptor(int through, int fd)
{
	struct {
		struct cmsghdr header;
		int fd;
	} control = { { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS }, fd };
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	return sendmsg(through, &message, 0);
}

/* Each socket is held by the next one's queue, and closing the last frees them all. */
HOARD(chain_in_flight, .errors = { ENOMEM, ENOBUFS })
{
	int ends[2];

	STEP(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	STEP(send_descriptor(ends[0], subject));
	if (subject)
		close(subject);
	subject = ends[1];
	return close(ends[0]);
}

/* Each is held by its own queue too, so only a collection frees it. */
HOARD(cycles_in_flight, .errors = { ENOMEM, ENOBUFS })
{
	int ends[2];

	STEP(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	STEP(send_descriptor(ends[0], ends[1]));
	return send_descriptor(ends[1], ends[0]);
}

static void lose_privilege(void)
{
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }));
	become_user(NOBODY);
}

HOARD(descriptors_in_flight, .prepare = lose_privilege, .errors = { ETOOMANYREFS })
{
	static int ends[2];

	if (!nth)
		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	return send_descriptor(ends[0], STDIN_FILENO);
}

/* What the tests of sockets share. */
#pragma once

#include <arpa/inet.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "test/syscalls/harness.h"

struct name {
	union {
		struct sockaddr any;
		struct sockaddr_un un;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
		struct sockaddr_storage storage;
	};
	socklen_t len;
};

struct pair {
	int a, b;
};

#define ALL_POLL (POLLIN | POLLPRI | POLLOUT | POLLRDHUP)

static inline struct name ip_name(const char *text, int port)
{
	struct name n = { .in = { AF_INET, htons((uint16_t)port) }, .len = sizeof(n.in) };

	if (inet_pton(AF_INET, text, &n.in.sin_addr) == 1)
		return n;
	n.in6.sin6_family = AF_INET6;
	n.len = sizeof(n.in6);
	CHECK_EQ(inet_pton(AF_INET6, text, &n.in6.sin6_addr), 1);
	return n;
}

static inline int port_of(struct name n)
{
	return ntohs(n.in.sin_port);
}

static inline struct name name_of(int fd)
{
	struct name n = { .len = sizeof(n.storage) };

	OK(getsockname(fd, &n.any, &n.len));
	return n;
}

static inline struct name peer_of(int fd)
{
	struct name n = { .len = sizeof(n.storage) };

	OK(getpeername(fd, &n.any, &n.len));
	return n;
}

static inline void check_name(struct name actual, struct name expected)
{
	CHECK_EQ(actual.len, expected.len);
	CHECK_MEM(&actual.any, &expected.any, expected.len);
}

static inline int bind_to(int fd, struct name n)
{
	return bind(fd, &n.any, n.len);
}

static inline int connect_to(int fd, struct name n)
{
	return connect(fd, &n.any, n.len);
}

static inline ssize_t send_to(int fd, const char *text, struct name n)
{
	return sendto(fd, text, strlen(text), 0, &n.any, n.len);
}

static inline int bound(int type, struct name n)
{
	int fd = OK(socket(n.any.sa_family, type, 0));

	OK(bind_to(fd, n));
	return fd;
}

static inline int listening(int type, struct name n, int backlog)
{
	int fd = bound(type, n);

	OK(listen(fd, backlog));
	return fd;
}

static inline int connected(int type, struct name n)
{
	int fd = OK(socket(n.any.sa_family, type, 0));

	OK(connect_to(fd, n));
	return fd;
}

static inline struct pair unix_pair(int type)
{
	int fds[2];

	OK(socketpair(AF_UNIX, type, 0, fds));
	return (struct pair){ fds[0], fds[1] };
}

static inline struct pair tcp_pair(const char *address)
{
	int listener = listening(SOCK_STREAM, ip_name(address, 0), 1);
	int client = connected(SOCK_STREAM, name_of(listener));
	struct pair p = { client, OK(accept(listener, NULL, NULL)) };

	OK(close(listener));
	return p;
}

static inline int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static inline int get_option(int fd, int level, int name)
{
	int value;

	OK(getsockopt(fd, level, name, &value, &(socklen_t){ sizeof(value) }));
	return value;
}

static inline int ioctl_count(int fd, unsigned long request)
{
	int count;

	OK(ioctl(fd, request, &count));
	return count;
}

static inline char *receive(int fd, size_t most, int flags)
{
	char text[PAGE];

	return format("%.*s", (int)OK(recv(fd, text, most, flags)), text);
}

static inline int events_now(int fd)
{
	struct pollfd p = { fd, ALL_POLL };

	OK(poll(&p, 1, 0));
	return p.revents;
}

static inline void await_events(int fd, short events)
{
	CHECK_EQ(poll(&(struct pollfd){ fd, events }, 1, -1), 1);
}

/* One message with room for control messages, both ways. */
struct letter {
	struct msghdr header;
	struct iovec vector;
	struct name from;
	char text[64];
	_Alignas(struct cmsghdr) char control[2048];
};

static inline struct letter *new_letter(size_t control_len)
{
	struct letter *l = calloc(1, sizeof(*l));

	l->vector = (struct iovec){ l->text, sizeof(l->text) - 1 };
	l->header = (struct msghdr){ .msg_iov = &l->vector,
				     .msg_iovlen = 1,
				     .msg_control = l->control,
				     .msg_controllen = control_len };
	return l;
}

static inline ssize_t send_control(int fd, const char *text, int level, int type, const void *data,
				   size_t len)
{
	struct letter *l = new_letter(CMSG_SPACE(len));
	struct cmsghdr *c = (struct cmsghdr *)l->control;

	l->vector = (struct iovec){ (char *)text, strlen(text) };
	*c = (struct cmsghdr){ CMSG_LEN(len), level, type };
	memcpy(l->control + sizeof(*c), data, len);
	return sendmsg(fd, &l->header, 0);
}

static inline struct letter *receive_letter(int fd, size_t control_len, int flags)
{
	struct letter *l = new_letter(control_len);

	l->header.msg_name = &l->from.any;
	l->header.msg_namelen = sizeof(l->from.storage);
	OK(recvmsg(fd, &l->header, flags));
	l->from.len = l->header.msg_namelen;
	return l;
}

static inline void *control_data(struct letter *l, int level, int type, size_t len)
{
	for (struct cmsghdr *c = CMSG_FIRSTHDR(&l->header); c; c = CMSG_NXTHDR(&l->header, c)) {
		if (c->cmsg_level == level && c->cmsg_type == type) {
			CHECK_EQ(c->cmsg_len, CMSG_LEN(len));
			return CMSG_DATA(c);
		}
	}
	FAIL("no control message %d at level %d", type, level);
}

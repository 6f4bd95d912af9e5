#include "sentry/host/socket.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "sentry/host/fd.h"
#include "sentry/host/socket_options.h"

int host_socket_accept(int listener, struct address *peer)
{
	peer->len = sizeof(peer->storage);

	int fd = (int)errno_result(accept4(listener, (struct sockaddr *)&peer->storage, &peer->len,
					   SOCK_CLOEXEC | SOCK_NONBLOCK));

	if (fd < 0)
		return fd == -EMFILE ? -ENFILE : fd;
	if (host_adopt(fd) >= 0)
		return fd;
	close(fd);
	return -ENFILE;
}

int host_socket_name(int fd, bool peer, struct address *ret)
{
	struct sockaddr *name = (struct sockaddr *)&ret->storage;

	ret->len = sizeof(ret->storage);
	return (int)errno_result(peer ? getpeername(fd, name, &ret->len)
				      : getsockname(fd, name, &ret->len));
}

int host_socket_shutdown(int fd, int how)
{
	return (int)errno_result(shutdown(fd, how));
}

ssize_t host_socket_send(int fd, const void *bytes, size_t len, int flags)
{
	return errno_result(send(fd, bytes, len, (flags & HOST_SEND_FLAGS) | MSG_NOSIGNAL));
}

ssize_t host_socket_receive(int fd, struct msghdr *message, int flags)
{
	return errno_result(recvmsg(fd, message, flags & HOST_RECEIVE_FLAGS));
}

int host_socket_count(int fd, unsigned request)
{
	int count = 0;

	if (request != SIOCINQ && request != SIOCOUTQ && request != SIOCATMARK)
		return -ENOTTY;
	TRY(errno_result(ioctl(fd, request, &count)));
	return count;
}

struct option_id {
	int level, name;
};

#define OPTION_ID(level, name) { level, name },

static bool is_listed(const struct option_id *list, size_t count, int level, int name)
{
	for (size_t i = 0; i < count; i++) {
		if (list[i].level == level && list[i].name == name)
			return true;
	}
	return false;
}

int host_socket_get(int fd, int level, int name, void *value, size_t room)
{
	static const struct option_id readable[] = { HOST_READABLE_OPTIONS(OPTION_ID) };
	socklen_t len = (socklen_t)room;

	if (!is_listed(readable, ARRAY_SIZE(readable), level, name))
		return -ENOPROTOOPT;
	TRY(errno_result(getsockopt(fd, level, name, value, &len)));
	return (int)MIN(len, room);
}

int host_socket_set(int fd, int level, int name, const void *value, size_t len)
{
	static const struct option_id settable[] = { HOST_SETTABLE_OPTIONS(OPTION_ID) };

	if (!is_listed(settable, ARRAY_SIZE(settable), level, name))
		return -ENOPROTOOPT;
	return (int)errno_result(setsockopt(fd, level, name, value, (socklen_t)len));
}

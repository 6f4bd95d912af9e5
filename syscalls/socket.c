/* Making, naming, connecting and tuning sockets. */
#include "syscalls/socket.h"

#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/net/option.h"

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)

int address_in(struct task *t, gptr src, int len, struct address *ret)
{
	if (len < 0 || (size_t)len > sizeof(ret->storage))
		return -EINVAL;
	*ret = (struct address){ .len = len };
	return copy_in(t, &ret->storage, src, len);
}

int address_out(struct task *t, const struct address *address, gptr dst, int room, gptr len)
{
	if (room < 0)
		return -EINVAL;
	TRY(copy_out(t, dst, &address->storage, MIN((uint32_t)room, address->len)));
	return COPY_OUT(t, len, &address->len);
}

int address_result(struct task *t, const struct address *address, gptr dst, gptr len)
{
	int room;

	TRY(COPY_IN(t, &room, len));
	return address_out(t, address, dst, room, len);
}

SYSCALL(socket)
{
	SCOPED(file) struct file *f = NULL;
	int type = ARG_INT(1);

	if (type & ~(ABI_SOCK_TYPE_MASK | SOCKET_FLAGS))
		return -EINVAL;
	TRY(socket_open(t, ARG_INT(0), type & ABI_SOCK_TYPE_MASK, ARG_INT(2), type & SOCK_NONBLOCK,
			&f));
	return file_out(t, f, type & SOCK_CLOEXEC);
}

/* A descriptor that is given back unless a file is installed in it. */
struct reservation {
	struct fdtable *table;
	int fd;
};

static int reserve(struct task *t, struct reservation *ret)
{
	ret->fd = TRY(fd_reserve(t->files, 0, task_rlimit(t, RLIMIT_NOFILE)));
	ret->table = t->files;
	return 0;
}

static void reservation_drop(struct reservation *r)
{
	if (r->table)
		fd_unreserve(r->table, r->fd);
}

static int install(struct reservation *r, struct file *f, int flags)
{
	fd_install(MOVE(r->table), r->fd, f, flags & SOCK_CLOEXEC);
	return r->fd;
}

SYSCALL(socketpair)
{
	SCOPED(reservation) struct reservation first = { 0 };
	SCOPED(reservation) struct reservation second = { 0 };
	struct file *files[2];
	int type = ARG_INT(1);

	if (type & ~(ABI_SOCK_TYPE_MASK | SOCKET_FLAGS))
		return -EINVAL;
	TRY(reserve(t, &first));
	TRY(reserve(t, &second));

	int fds[] = { first.fd, second.fd };

	TRY(COPY_OUT(t, ARG_PTR(3), &fds));
	TRY(socket_open_pair(t, ARG_INT(0), type & ABI_SOCK_TYPE_MASK, ARG_INT(2),
			     type & SOCK_NONBLOCK, files));
	install(&first, files[0], type);
	install(&second, files[1], type);
	file_put(files[0]);
	file_put(files[1]);
	return 0;
}

SYSCALL(bind)
{
	struct address address;

	SOCKET_ARG(s, ARG_INT(0));
	TRY(address_in(t, ARG_PTR(1), ARG_INT(2), &address));
	return s->ops->bind(s, t, &address);
}

SYSCALL(connect)
{
	struct address address;

	FILE_ARG(f, ARG_INT(0));
	TRY(address_in(t, ARG_PTR(1), ARG_INT(2), &address));
	return socket_of(f) ? socket_connect(socket_of(f), t, &address) : -ENOTSOCK;
}

SYSCALL(listen)
{
	SOCKET_ARG(s, ARG_INT(0));
	if (!s->ops->listen)
		return -EOPNOTSUPP;
	return s->ops->listen(s, t, (int)MIN(ARG_UINT(1), (unsigned)s->net->settings.somaxconn));
}

static int accept_with(struct task *t, const struct sys_args *args, int flags)
{
	SCOPED(reservation) struct reservation slot = { 0 };
	SCOPED(file) struct file *connection = NULL;
	struct address peer;

	FILE_ARG(f, ARG_INT(0));
	if (flags & ~SOCKET_FLAGS)
		return -EINVAL;
	TRY(reserve(t, &slot));
	if (!socket_of(f))
		return -ENOTSOCK;
	TRY(socket_accept(socket_of(f), flags & SOCK_NONBLOCK, &peer, &connection));
	if (ARG_ULONG(1))
		TRY(address_result(t, &peer, ARG_PTR(1), ARG_PTR(2)));
	return install(&slot, connection, flags);
}

SYSCALL(accept)
{
	return accept_with(t, args, 0);
}

SYSCALL(accept4)
{
	return accept_with(t, args, ARG_INT(3));
}

static int get_name(struct task *t, const struct sys_args *args, bool peer)
{
	struct address address;

	SOCKET_ARG(s, ARG_INT(0));
	TRY(s->ops->name(s, peer, &address));
	return address_result(t, &address, ARG_PTR(1), ARG_PTR(2));
}

SYSCALL(getsockname)
{
	return get_name(t, args, false);
}

SYSCALL(getpeername)
{
	return get_name(t, args, true);
}

SYSCALL(shutdown)
{
	SOCKET_ARG(s, ARG_INT(0));
	if (!s->ops->shutdown)
		return -EOPNOTSUPP;
	return ARG_UINT(1) > SHUT_RDWR ? -EINVAL : s->ops->shutdown(s, ARG_UINT(1) + 1);
}

SYSCALL(setsockopt)
{
	struct option o = { t, ARG_INT(1), ARG_INT(2), ARG_PTR(3), ARG_INT(4) };

	SOCKET_ARG(s, ARG_INT(0));
	return o.len < 0 ? -EINVAL : socket_set_option(s, &o);
}

SYSCALL(getsockopt)
{
	struct option o = { t, ARG_INT(1), ARG_INT(2), ARG_PTR(3) };

	SOCKET_ARG(s, ARG_INT(0));
	TRY(COPY_IN(t, &o.len, ARG_PTR(4)));
	if (o.len < 0)
		return -EINVAL;

	int result = socket_get_option(s, &o);

	if (result == 0 || result == -ERANGE)
		TRY(COPY_OUT(t, ARG_PTR(4), &o.len));
	return result;
}

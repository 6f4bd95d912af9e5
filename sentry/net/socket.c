#include "sentry/net/socket.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "lib/log.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/net/hosted.h"
#include "sentry/net/objects.h"
#include "sentry/sync/heap.h"

static const struct socket_options default_options = {
	.receive_low_water = 1,
	.peek_offset = -1,
	.send_buffer = SOCKET_BUFFER_DEFAULT,
	.receive_buffer = SOCKET_BUFFER_DEFAULT,
	.send_timeout = FOREVER,
	.receive_timeout = FOREVER,
};

void *socket_alloc(size_t size, const struct socket_ops *ops, struct network *net,
		   struct socket_list *list)
{
	struct socket *s = heap_alloc(size);

	if (!s)
		return NULL;
	ref_init(&s->ref);
	s->ops = ops;
	s->net = net;
	namespace_get(net->ns);
	s->options = default_options;
	LIST_INSERT_HEAD(list, s, in_network);
	return s;
}

void socket_inherit(struct socket *s, const struct socket *listener)
{
	s->family = listener->family;
	s->type = listener->type;
	s->protocol = listener->protocol;
	s->uid = listener->uid;
	s->options = listener->options;
}

struct socket *socket_get(struct socket *s)
{
	ref_get(&s->ref);
	return s;
}

void socket_put(struct socket *s)
{
	if (!ref_put(&s->ref))
		return;
	if (s->ops->destroy)
		s->ops->destroy(s);
	credentials_drop(&s->peer);
	namespace_put(s->net->ns);
	heap_free(s);
}

void socket_close(struct socket *s)
{
	s->file = NULL;
	s->closed = true;
	LIST_REMOVE(s, in_network);
	s->ops->close(s);
	socket_put(s);
}

void socket_fail(struct socket *s, int error)
{
	s->error = error;
	socket_wake(s, ALL_EVENTS);
}

int socket_take_error(struct socket *s)
{
	int error = s->error;

	s->error = 0;
	return -error;
}

uint32_t socket_poll_state(const struct socket *s)
{
	return (s->error ? POLLERR : 0) | (s->shutdown == SHUTDOWN_BOTH ? POLLHUP : 0) |
	       (s->shutdown & SHUTDOWN_RECEIVE ? POLL_READABLE | POLLRDHUP : 0);
}

static struct message plain_message(struct io *io)
{
	return (struct message){ .io = io, .flags = io->flags & IO_NONBLOCK ? MSG_DONTWAIT : 0 };
}

static ssize_t socket_read(struct file *f, struct io *dst)
{
	SCOPED(message) struct message m = plain_message(dst);
	struct socket *s = f->data;

	if (f->flags & O_NONBLOCK)
		m.flags |= MSG_DONTWAIT;
	return dst->left ? s->ops->receive(s, &m) : 0;
}

static ssize_t socket_write(struct file *f, struct io *src)
{
	SCOPED(message) struct message m = plain_message(src);
	struct socket *s = f->data;

	if (s->type != SOCK_STREAM) {
		src->flags |= IO_NOSIGNAL;
		if (src->beyond)
			return src->left + src->beyond > IO_MAX_CHUNK ? -EMSGSIZE : -EFAULT;
	}
	return s->ops->send(s, &m);
}

static uint32_t socket_poll(struct file *f, uint32_t wanted)
{
	struct socket *s = f->data;

	return s->ops->poll(s);
}

static int64_t socket_timeout(struct file *f, uint32_t events)
{
	const struct socket *s = f->data;

	return events & POLLIN ? s->options.receive_timeout : s->options.send_timeout;
}

static long socket_ioctl(struct file *f, struct task *t, unsigned request, gptr arg)
{
	struct socket *s = f->data;
	int count = s->ops->count ? s->ops->count(s, request) : -ENOTTY;

	if (count == -ENOTTY)
		return interface_ioctl(s, t, request, arg);
	TRY(count);
	return COPY_OUT(t, arg, &count);
}

static void socket_release(struct file *f)
{
	socket_close(f->data);
}

const struct file_ops socket_file_ops = {
	.read = socket_read,
	.write = socket_write,
	.poll = socket_poll,
	.timeout = socket_timeout,
	.ioctl = socket_ioctl,
	.release = socket_release,
	.empty_io = true,
	.object = &socket_file_object,
};

struct socket *socket_of(const struct file *f)
{
	return f->ops == &socket_file_ops ? f->data : NULL;
}

static int socket_path(const struct cred *cred, struct path *ret)
{
	static const struct inode_ops no_ops;
	struct inode *inode = NEW(struct inode);
	char name[32];

	if (!inode)
		return -ENOMEM;
	inode_init(inode, superblock_pseudo(PSEUDO_SOCKET), &no_ops,
		   &(struct inode_spec){ S_IFSOCK | 0777, cred->fsuid, cred->fsgid });
	snprintf(name, sizeof(name), "socket:[%lu]", inode->attr.ino);

	int result = path_pseudo(inode, name, ret);

	inode_put(inode);
	return result;
}

/* Takes over the socket, and closes it on failure. */
static int give_file(struct socket *s, unsigned flags, struct file **ret)
{
	SCOPED(path) struct path path = { 0 };
	const struct cred *cred = task_current()->cred;
	int result = socket_path(cred, &path)
			     ?: file_pseudo(&path, &socket_file_ops, s, O_RDWR | flags, ret);

	if (result < 0) {
		socket_close(s);
		return result;
	}
	s->uid = cred->fsuid;
	s->opener = task_current()->container;
	s->file = *ret;
	s->file->waitq = &s->waitq;
	return 0;
}

int socket_create(struct network *net, int family, int type, int protocol, struct socket **ret)
{
	switch (family) {
	case AF_UNIX:
		return unix_create(net, type, protocol, ret);
	case AF_INET:
	case AF_INET6:
		if (net->broker && (!net->governor || type == SOCK_STREAM))
			return hosted_create(net, family, type, protocol, ret);
		return inet_create(net, family, type, protocol, ret);
	case AF_NETLINK:
		return netlink_create(net, type, protocol, ret);
	default:
		if (family != AF_UNSPEC)
			log_unsupported("socket family %d", family);
		return -EAFNOSUPPORT;
	}
}

int socket_open(struct task *t, int family, int type, int protocol, unsigned flags,
		struct file **ret)
{
	struct network *net;
	struct socket *s;

	if (family < 0 || family >= ABI_AF_MAX)
		return -EAFNOSUPPORT;
	if (type >= ABI_SOCK_MAX)
		return -EINVAL;
	if (family == AF_UNIX && type == SOCK_RAW)
		type = SOCK_DGRAM;
	TRY(network_of(t->container, t->ns->net, &net));
	TRY(socket_create(net, family, type, protocol, &s));
	s->family = family;
	s->type = type;
	return give_file(s, flags, ret);
}

int socket_open_pair(struct task *t, int family, int type, int protocol, unsigned flags,
		     struct file *ret[2])
{
	SCOPED(file) struct file *a = NULL;
	SCOPED(file) struct file *b = NULL;

	TRY(socket_open(t, family, type, protocol, flags, &a));
	TRY(socket_open(t, family, type, protocol, flags, &b));
	if (family != AF_UNIX)
		return -EOPNOTSUPP;
	unix_pair(socket_of(a), socket_of(b), t);
	ret[0] = MOVE(a);
	ret[1] = MOVE(b);
	return 0;
}

long socket_wait(struct socket *s, uint32_t events, bool nonblock,
		 long (*attempt)(struct file *f, void *argument), void *argument)
{
	int64_t timeout = socket_timeout(s->file, events);
	int64_t deadline = timeout == FOREVER ? FOREVER : task_deadline(task_current(), timeout);
	long result = file_wait(s->file, events, nonblock ? 0 : deadline, attempt, argument);

	return result == -ERESTARTSYS && timeout != FOREVER ? -ERESTARTNOHAND : result;
}

static long try_connect(struct file *f, void *address)
{
	struct socket *s = f->data;

	return s->ops->connect(s, task_current(), address, f->flags & O_NONBLOCK);
}

int socket_connect(struct socket *s, struct task *t, const struct address *address)
{
	long result =
		socket_wait(s, POLLOUT, s->file->flags & O_NONBLOCK, try_connect, (void *)address);

	return result == -EAGAIN && s->family != AF_UNIX ? -EINPROGRESS : (int)result;
}

struct acceptance {
	struct socket *socket;
	struct address *peer;
};

static long try_accept(struct file *f, void *argument)
{
	struct acceptance *a = argument;
	struct socket *s = f->data;

	return s->ops->accept(s, &a->socket, a->peer);
}

int socket_accept(struct socket *s, unsigned flags, struct address *peer, struct file **ret)
{
	struct acceptance a = { .peer = peer };

	if (!s->ops->accept)
		return -EOPNOTSUPP;
	TRY(socket_wait(s, POLLIN, s->file->flags & O_NONBLOCK, try_accept, &a));
	return give_file(a.socket, flags, ret);
}

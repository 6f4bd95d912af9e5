#include "sentry/net/dialled.h"

#include <linux/sockios.h>
#include <sys/epoll.h>

#include "sentry/host/fd.h"
#include "sentry/host/socket.h"
#include "sentry/net/broker.h"
#include "sentry/net/hosted.h"
#include "sentry/net/inet.h"
#include "sentry/net/option.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

#define WATCHED (POLL_READABLE | POLL_ALL_WRITABLE | POLLRDHUP)

enum dial_state {
	DIAL_WAITING,
	DIAL_FAILED,
	DIAL_OPEN, /* for good, so its descriptor may be used with the lock dropped */
};

struct dialled {
	struct socket *socket;
	const struct socket_ops *own;
	struct host_watch watch;
	enum dial_state state;
	bool reported; /* connect(2) has returned 0 */
	bool ended;    /* an end of file is no news of a reset */
	struct address local, peer;
};

static void on_ready(struct host_watch *watch, uint32_t events)
{
	socket_wake(CONTAINER_OF(watch, struct dialled, watch)->socket, ALL_EVENTS);
}

static void hang_up(struct socket *s)
{
	struct dialled *d = MOVE(s->dialled);

	s->ops = d->own;
	host_watch_remove(&d->watch);
	host_close(d->watch.fd);
	heap_free(d);
}

/* Takes the broker's word on the attempt, if that has come. */
static enum dial_state state_of(struct socket *s)
{
	struct dialled *d = s->dialled;
	struct broker_dialled outcome = { -ENETDOWN };
	struct iovec part = { &outcome, sizeof(outcome) };

	if (d->state != DIAL_WAITING ||
	    host_socket_receive(d->watch.fd, &(struct msghdr){ .msg_iov = &part, .msg_iovlen = 1 },
				0) == -EAGAIN)
		return d->state;

	struct endpoint local = broker_endpoint(&outcome.local);

	endpoint_show(&local, s->family, &d->local);
	s->error = -outcome.result;
	d->state = outcome.result ? DIAL_FAILED : DIAL_OPEN;
	return d->state;
}

static ssize_t watch_if_busy(struct socket *s, ssize_t result)
{
	return result == -EAGAIN ? socket_watch_host(s, &s->dialled->watch) ?: result : result;
}

static int need_open(struct socket *s, int otherwise)
{
	enum dial_state state = state_of(s);

	if (state == DIAL_WAITING)
		return (int)watch_if_busy(s, -EAGAIN);
	return state == DIAL_FAILED ? socket_take_error(s) ?: otherwise : 0;
}

static int dialled_shutdown(struct socket *s, enum shutdown_bits how)
{
	if (state_of(s) != DIAL_OPEN)
		return -ENOTCONN;
	s->dialled->ended = true;
	s->shutdown |= how;
	socket_wake(s, ALL_EVENTS);
	/* Unlike TCP's, a Unix socket that is shut for reading fails its peer's writes. */
	return s->shutdown & SHUTDOWN_SEND
		       ? host_socket_shutdown(s->dialled->watch.fd, (int)s->shutdown - 1)
		       : 0;
}

static int connect_again(struct socket *s, struct task *t, const struct address *address,
			 bool nonblock)
{
	struct dialled *d = s->dialled;
	enum dial_state state = state_of(s);

	if (address->family == AF_UNSPEC && state == DIAL_OPEN)
		return dialled_shutdown(s, SHUTDOWN_BOTH);
	if (address->family == AF_UNSPEC || state == DIAL_FAILED) {
		int error = socket_take_error(s) ?: -ECONNABORTED;

		hang_up(s);
		return address->family == AF_UNSPEC ? 0 : error;
	}
	if (state == DIAL_WAITING)
		return nonblock ? -EALREADY : (int)watch_if_busy(s, -EAGAIN);
	if (d->reported)
		return -EISCONN;
	d->reported = true;
	return 0;
}

static int dialled_bind(struct socket *s, struct task *t, const struct address *address)
{
	return -EINVAL;
}

static int dialled_listen(struct socket *s, struct task *t, int backlog)
{
	return -EINVAL;
}

static int dialled_accept(struct socket *s, struct socket **ret, struct address *peer)
{
	return -EINVAL;
}

static int dialled_name(struct socket *s, bool peer, struct address *ret)
{
	if (state_of(s) != DIAL_OPEN)
		return peer ? -ENOTCONN : s->dialled->own->name(s, false, ret);
	*ret = peer ? s->dialled->peer : s->dialled->local;
	return 0;
}

static ssize_t dialled_send(struct socket *s, struct message *m)
{
	TRY(m->flags & MSG_OOB ? -EOPNOTSUPP : need_open(s, -EPIPE));

	int fd = s->dialled->watch.fd;
	ssize_t sent = UNLOCKED(host_socket_send(fd, m->io->at, m->io->left, 0));

	return (ssize_t)io_advance(m->io, TRY(watch_if_busy(s, sent)));
}

static ssize_t end_of_file(struct dialled *d)
{
	bool reset = !d->ended && (host_poll(d->watch.fd, POLLIN) & POLLHUP);

	d->ended = true;
	return reset ? -ECONNRESET : 0;
}

static ssize_t dialled_receive(struct socket *s, struct message *m)
{
	struct iovec data = { m->io->at, m->io->left };
	struct msghdr header = { .msg_iov = &data, .msg_iovlen = 1 };

	if (m->flags & (MSG_OOB | MSG_ERRQUEUE))
		return m->flags & MSG_OOB ? -EINVAL : -EAGAIN;
	TRY(need_open(s, -ENOTCONN));

	int fd = s->dialled->watch.fd;
	ssize_t len = UNLOCKED(host_socket_receive(fd, &header, m->flags & MSG_PEEK));

	if (len == -EAGAIN && (s->shutdown & SHUTDOWN_RECEIVE))
		return 0;
	s->dialled->ended |= len == -ECONNRESET;
	if (!TRY(watch_if_busy(s, len)) && data.iov_len)
		return end_of_file(s->dialled);
	m->ended = m->flags & MSG_PEEK;
	return m->flags & MSG_TRUNC ? len : (ssize_t)io_advance(m->io, (size_t)len);
}

static uint32_t dialled_poll(struct socket *s)
{
	if (socket_watch_host(s, &s->dialled->watch) < 0)
		return POLLERR;
	if (state_of(s) == DIAL_WAITING)
		return 0;
	if (state_of(s) == DIAL_FAILED)
		return socket_poll_state(s) | WATCHED | POLLHUP;
	return socket_poll_state(s) | host_poll(s->dialled->watch.fd, WATCHED);
}

static void dialled_close(struct socket *s)
{
	hang_up(s);
	s->ops->close(s);
}

const struct socket_ops *dialled_own_ops(const struct socket *s)
{
	return s->dialled->own;
}

static int dialled_get_option(struct socket *s, struct option *o)
{
	state_of(s);
	if (o->level == SOL_SOCKET && (o->name == SO_ERROR || !dialled_own_ops(s)->all_options))
		return socket_get_common(s, o);
	return dialled_own_ops(s)->get_option(s, o);
}

static int dialled_set_option(struct socket *s, const struct option *o)
{
	if (o->level == SOL_SOCKET && !dialled_own_ops(s)->all_options)
		return socket_set_common(s, o);
	return dialled_own_ops(s)->set_option(s, o);
}

static int dialled_count(struct socket *s, unsigned request)
{
	if (state_of(s) != DIAL_OPEN || request == SIOCATMARK)
		return dialled_own_ops(s)->count(s, request);
	return host_socket_count(s->dialled->watch.fd, request);
}

static const struct socket_ops dialled_ops = {
	.bind = dialled_bind,
	.connect = connect_again,
	.listen = dialled_listen,
	.accept = dialled_accept,
	.name = dialled_name,
	.shutdown = dialled_shutdown,
	.send = dialled_send,
	.receive = dialled_receive,
	.poll = dialled_poll,
	.close = dialled_close,
	.get_option = dialled_get_option,
	.set_option = dialled_set_option,
	.count = dialled_count,
	.all_options = true,
};

int dialled_adopt(struct socket *s, const struct address *address, int *stream)
{
	struct endpoint to;

	TRY(s->dialled ? -EALREADY : endpoint_parse(address, s->family, &to));

	struct dialled *d = NEW(struct dialled);

	if (!d)
		return -ENOMEM;
	*d = (struct dialled){ s,
			       s->ops,
			       { *stream, WATCHED | EPOLLET, on_ready, .on_demand = true } };
	*stream = -1;
	endpoint_show(&to, s->family, &d->peer);
	s->dialled = d;
	s->ops = &dialled_ops;
	s->shutdown = 0;
	socket_wake(s, ALL_EVENTS);
	return (int)watch_if_busy(s, -EAGAIN);
}

int dialled_connect(struct socket *s, const struct address *address)
{
	SCOPED(host_fd) int stream = -1;
	struct endpoint to;

	TRY(endpoint_parse(address, s->family, &to));

	struct broker_request request = broker_request_to(BROKER_DIAL, &to, s->family);

	TRY(broker_call(s->net, &request, sizeof(request), -1, &stream));
	return dialled_adopt(s, address, &stream);
}

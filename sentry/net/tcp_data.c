/* The bytes of a TCP connection. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "sentry/net/published.h"
#include "sentry/net/tcp.h"
#include "sentry/sync/clock.h"

#define CORK_LIMIT (200 * NS_PER_MS)

static size_t capacity(const struct tcp_socket *s)
{
	return (size_t)s->inet.socket.options.send_buffer +
	       s->peer->inet.socket.options.receive_buffer;
}

static size_t room(const struct tcp_socket *s)
{
	return capacity(s) - MIN(capacity(s), s->peer->queue.length);
}

static bool has_much_room(const struct tcp_socket *s)
{
	return !s->peer || room(s) >= capacity(s) / 3;
}

void tcp_uncork(struct tcp_socket *s)
{
	if (!s || !s->corked)
		return;
	timer_cancel(&s->cork_timer);
	s->corked = 0;
	socket_wake(&s->inet.socket, POLL_READABLE);
}

static void cork_fire(struct timer *timer)
{
	tcp_uncork(CONTAINER_OF(timer, struct tcp_socket, cork_timer));
}

void tcp_hold_back(struct tcp_socket *s, size_t len)
{
	s->corked += len;
	s->cork_timer.fire = cork_fire;
	if (!s->cork_timer.armed)
		timer_arm(&s->cork_timer, deadline_after(CORK_LIMIT));
}

static size_t arrived(const struct tcp_socket *s)
{
	return s->queue.length - s->corked;
}

static bool urgent_is_next(const struct tcp_socket *s)
{
	return s->urgency != URGENT_NONE && !s->before_urgent;
}

/* The last byte of the queue becomes the urgent one; an earlier one is now ordinary, or lost. */
static void mark_urgent(struct tcp_socket *s)
{
	struct socket *socket = &s->inet.socket;

	if (urgent_is_next(s) && !socket->options.oob_inline)
		byteq_discard(&s->queue, 1);
	s->urgency = URGENT_UNREAD;
	s->before_urgent = s->queue.length - 1;
	if (socket->file)
		file_signal_urgent(socket->file);
	socket_wake(socket, POLLPRI);
}

static int deliver(struct tcp_socket *s, struct message *m, size_t len)
{
	bool urgent = (m->flags & MSG_OOB) && len == m->io->left && !m->io->beyond;
	bool corked = s->options.cork || (m->flags & MSG_MORE);

	loopback_count(s->inet.socket.net, len);
	TRY(byteq_append(&s->peer->queue, m->io->at, len));
	if (corked && !urgent && s->peer->corked + len < TCP_LOOPBACK_SEGMENT && has_much_room(s)) {
		tcp_hold_back(s->peer, len);
		return 0;
	}
	tcp_uncork(s->peer);
	if (urgent)
		mark_urgent(s->peer);
	socket_wake(&s->peer->inet.socket, POLL_READABLE);
	return 0;
}

/* A peer that will never read again takes the bytes, and answers with a reset. */
static bool peer_refuses(struct tcp_socket *s)
{
	if (s->peer && s->peer->inet.socket.shutdown != SHUTDOWN_BOTH)
		return false;
	if (s->peer)
		tcp_reset(s->peer);
	tcp_reset(s);
	return true;
}

ssize_t tcp_send(struct socket *socket, struct message *m)
{
	struct tcp_socket *s = tcp_of(socket);

	if (m->flags & MSG_FASTOPEN)
		return -EOPNOTSUPP;
	TRY(socket_take_error(socket));
	if (s->state == TCP_SYN_SENT)
		return -EAGAIN;
	if (s->state == TCP_CLOSE || socket->listening || (socket->shutdown & SHUTDOWN_SEND))
		return -EPIPE;
	if (!m->io->left || peer_refuses(s))
		return (ssize_t)io_advance(m->io, m->io->left);

	size_t len = MIN(m->io->left, room(s));

	s->starved |= len < m->io->left;
	if (!len)
		return -EAGAIN;
	TRY(deliver(s, m, len));
	return (ssize_t)io_advance(m->io, len);
}

static void consume(struct tcp_socket *s, size_t len)
{
	byteq_discard(&s->queue, len);
	if (len > s->before_urgent)
		s->urgency = URGENT_NONE;
	s->before_urgent -= MIN(len, s->before_urgent);
	if (s->peer && s->peer->starved && has_much_room(s->peer)) {
		s->peer->starved = false;
		socket_wake(&s->peer->inet.socket, POLL_ALL_WRITABLE);
	}
}

static ssize_t receive_urgent(struct tcp_socket *s, struct message *m)
{
	if (s->urgency != URGENT_UNREAD || s->inet.socket.options.oob_inline)
		return -EINVAL;
	if (!(m->flags & MSG_PEEK))
		s->urgency = URGENT_READ;
	m->result_flags |= MSG_OOB | (m->io->left ? 0 : MSG_TRUNC);
	return (ssize_t)io_advance(
		m->io, byteq_peek(&s->queue, s->before_urgent, m->io->at, MIN(m->io->left, 1)));
}

/* Whether an ordinary read passes over the first byte. */
static bool hides_first(const struct tcp_socket *s)
{
	return urgent_is_next(s) && !s->inet.socket.options.oob_inline;
}

/* How many bytes one read can give: it stops short of an urgent byte. */
static size_t readable(const struct tcp_socket *s)
{
	if (s->urgency != URGENT_NONE && s->before_urgent)
		return s->before_urgent;
	return arrived(s) - hides_first(s);
}

static bool has_enough(const struct tcp_socket *s, size_t wanted)
{
	size_t low_water = MIN((size_t)s->inet.socket.options.receive_low_water, wanted);

	return readable(s) >= low_water || (readable(s) && s->peer && !has_much_room(s->peer));
}

static int nothing_to_read(struct tcp_socket *s, const struct message *m)
{
	struct socket *socket = &s->inet.socket;

	if (s->finished || (m->done && socket->error))
		return 0;
	TRY(socket_take_error(socket));
	if (socket->shutdown & SHUTDOWN_RECEIVE)
		return 0;
	return s->state == TCP_CLOSE ? -ENOTCONN : -EAGAIN;
}

ssize_t tcp_receive(struct socket *socket, struct message *m)
{
	struct tcp_socket *s = tcp_of(socket);
	size_t peeked = m->flags & MSG_PEEK ? MIN(m->done, readable(s)) : 0;
	size_t len = MIN(readable(s) - peeked, m->io->left);

	if (m->flags & MSG_ERRQUEUE)
		return -EAGAIN;
	if (socket->listening)
		return -ENOTCONN;
	if (m->flags & MSG_OOB)
		return receive_urgent(s, m);
	if (readable(s) == peeked) {
		if (hides_first(s) && !(m->flags & MSG_PEEK))
			consume(s, 1);
		return nothing_to_read(s, m);
	}
	if (!(m->flags & MSG_DONTWAIT) && !(socket->shutdown & SHUTDOWN_RECEIVE) && !m->done &&
	    !has_enough(s, m->io->left))
		return -EAGAIN;
	m->ended = s->urgency != URGENT_NONE && s->before_urgent == peeked + len;
	if (!(m->flags & MSG_TRUNC))
		io_advance(m->io, byteq_peek(&s->queue, hides_first(s) + peeked, m->io->at, len));
	if (!(m->flags & MSG_PEEK))
		consume(s, hides_first(s) + len);
	return (ssize_t)len;
}

uint32_t tcp_poll(struct socket *socket)
{
	struct tcp_socket *s = tcp_of(socket);
	uint32_t events = socket_poll_state(socket);

	if (socket->listening)
		return s->connection_count || published_ready(&s->inet) ? POLL_READABLE : 0;
	if (s->state == TCP_SYN_SENT)
		return events;
	if (s->state == TCP_CLOSE)
		events |= POLLHUP;
	if (has_enough(s, SIZE_MAX))
		events |= POLL_READABLE;
	if (s->urgency == URGENT_UNREAD)
		events |= POLLPRI;
	if (has_much_room(s) || (socket->shutdown & SHUTDOWN_SEND))
		return events | POLL_WRITABLE;
	s->starved = true;
	return events;
}

/* What the peer's own buffer has no room for counts as not yet sent. */
static size_t unsent(const struct tcp_socket *s)
{
	if (!s->peer)
		return 0;
	return s->peer->queue.length -
	       MIN(arrived(s->peer), (size_t)s->peer->inet.socket.options.receive_buffer);
}

int tcp_count(struct socket *socket, unsigned request)
{
	const struct tcp_socket *s = tcp_of(socket);
	bool stops = s->urgency != URGENT_NONE && !socket->options.oob_inline;

	switch (request) {
	case SIOCINQ:
		return socket->listening ? -EINVAL : (int)(stops ? s->before_urgent : arrived(s));
	case SIOCOUTQ:
	case SIOCOUTQNSD:
		return socket->listening ? -EINVAL : (int)unsent(s);
	case SIOCATMARK:
		return urgent_is_next(s);
	default:
		return -ENOTTY;
	}
}

/* The messages of Unix sockets. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "sentry/kernel/task.h"
#include "sentry/net/rights.h"
#include "sentry/net/unix.h"
#include "sentry/sync/heap.h"

enum {
	STREAM_PIECE_MAX = 36544, /* as Linux cuts a write up */
	STREAM_PIECE_SLACK = 64,
	DATAGRAM_SLACK = 32,
};

static size_t send_buffer(const struct unix_socket *u)
{
	return u->socket.options.send_buffer;
}

static bool has_much_room(const struct unix_socket *u)
{
	return !u->socket.listening && u->sent_weight * 4 <= send_buffer(u);
}

static bool is_full_for(const struct unix_socket *receiver, const struct unix_socket *sender)
{
	return receiver != sender && receiver->peer != sender && !receiver->socket.closed &&
	       receiver->queue.count > receiver->backlog;
}

static struct credentials sender_of(const struct message *m)
{
	const struct task *t = task_current();

	if (m->sender.pid)
		return credentials_get(&m->sender);
	return (struct credentials){ pid_get(t->process->pid), NULL, t->cred->uid, t->cred->gid };
}

/* Queues the next `len` bytes, with the message's files if they have not gone yet. */
static int enqueue(struct unix_socket *u, struct unix_socket *to, struct message *m, size_t len)
{
	SCOPED(heap) struct packet *p = packet_create(m->io, len);

	if (!p)
		return -ENOBUFS;
	if (m->rights)
		TRY(rights_take_off(m->rights, task_current()));
	p->rights = MOVE(m->rights);
	p->local.from = socket_get(&u->socket);
	p->local.sender = sender_of(m);
	packet_stamp(p, &to->socket);
	io_advance(m->io, len);
	u->sent_weight += packet_weight(len);
	to->unread += len;
	packet_push(&to->queue, MOVE(p));
	return 0;
}

/* The files are freed last: that may close other sockets. */
static void dequeue(struct unix_socket *u, struct packet *p)
{
	struct unix_socket *from = unix_of(p->local.from);
	struct rights *rights = p->rights;

	if (u->urgent == p)
		u->urgent = NULL;
	u->unread -= p->len - p->consumed;
	from->sent_weight -= packet_weight(p->len);
	credentials_drop(&p->local.sender);
	packet_free(&u->queue, p);
	if (has_much_room(from))
		socket_wake(&from->socket, POLL_ALL_WRITABLE);
	if (u->socket.type == SOCK_DGRAM && u->queue.count == u->backlog)
		unix_announce_room();
	socket_put(&from->socket);
	rights_free(rights);
}

void unix_purge(struct unix_socket *u)
{
	for (struct packet *p; (p = packet_first(&u->queue));)
		dequeue(u, p);
}

static void mark_urgent(struct unix_socket *to)
{
	if (to->urgent)
		to->urgent->local.marked = false;
	to->urgent = TAILQ_LAST(&to->queue.packets, packet_list);
	to->urgent->local.marked = true;
	if (to->socket.file)
		file_signal_urgent(to->socket.file);
	socket_wake(&to->socket, POLLPRI);
}

static int send_piece(struct unix_socket *u, struct message *m)
{
	bool urgent_last = (m->flags & MSG_OOB) && !m->io->beyond;
	size_t most = MIN(send_buffer(u) / 2 - STREAM_PIECE_SLACK, (size_t)STREAM_PIECE_MAX);

	if (u->sent_weight >= send_buffer(u))
		return -EAGAIN;
	if (!urgent_last || m->io->left > 1)
		return enqueue(u, u->peer, m, MIN(m->io->left - urgent_last, most));
	TRY(enqueue(u, u->peer, m, 1));
	mark_urgent(u->peer);
	return 0;
}

ssize_t unix_stream_send(struct socket *s, struct message *m)
{
	struct unix_socket *u = unix_of(s);
	size_t len = m->io->left;
	int result = 0;

	if ((m->flags & MSG_OOB) && !len)
		return -EOPNOTSUPP;
	if (m->address)
		return u->peer ? -EISCONN : -EOPNOTSUPP;
	if (!u->peer)
		return -ENOTCONN;
	if (s->shutdown & SHUTDOWN_SEND)
		return -EPIPE;
	while (m->io->left && result == 0)
		result = send_piece(u, m);
	if (m->io->left == len)
		return result;
	socket_wake(&u->peer->socket, POLL_READABLE);
	return (ssize_t)(len - m->io->left);
}

static int find_receiver(struct unix_socket *u, const struct message *m, struct socket **ret)
{
	if (m->address && u->socket.type == SOCK_DGRAM)
		return unix_find(u, m->address, ret);
	if (!u->peer)
		return -ENOTCONN;
	TRY(unix_name_if_needed(u));
	*ret = socket_get(&u->peer->socket);
	return 0;
}

static int check_receiver(struct unix_socket *u, struct unix_socket *to)
{
	if (!unix_may_send(u, to))
		return -EPERM;
	if (to->socket.closed && u->socket.type == SOCK_DGRAM) {
		unix_set_peer(u, NULL);
		unix_purge(u);
		return -ECONNREFUSED;
	}
	if (to->socket.shutdown & SHUTDOWN_RECEIVE)
		return -EPIPE;
	return is_full_for(to, u) ? unix_wait_for_room(u) : 0;
}

ssize_t unix_datagram_send(struct socket *s, struct message *m)
{
	SCOPED(socket) struct socket *to = NULL;
	struct unix_socket *u = unix_of(s);
	size_t len = m->io->left;

	TRY(socket_take_error(s));
	if (s->type == SOCK_SEQPACKET && !u->peer)
		return -ENOTCONN;
	if (m->flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (len > send_buffer(u) - DATAGRAM_SLACK)
		return -EMSGSIZE;
	if (s->shutdown & SHUTDOWN_SEND)
		return -EPIPE;
	TRY(find_receiver(u, m, &to));
	if (u->sent_weight >= send_buffer(u))
		return -EAGAIN;
	TRY(check_receiver(u, unix_of(to)));
	TRY(enqueue(u, unix_of(to), m, len));
	socket_wake(to, POLL_READABLE);
	return (ssize_t)len;
}

static bool wants_sender(const struct socket *s)
{
	return s->options.pass_credentials || s->options.pass_pidfd;
}

static void give_sender(const struct socket *s, const struct packet *p, struct message *m)
{
	const struct unix_socket *from = unix_of(p->local.from);

	if (m->address && from->name)
		unix_address(from, m->address);
	if (s->options.pass_credentials)
		message_give_credentials(m, &p->local.sender);
	if (s->options.pass_pidfd)
		message_give_pidfd(m, p->local.sender.pid);
}

static void give_rights(struct packet *p, struct message *m)
{
	if (!p->rights)
		return;
	m->rights = m->flags & MSG_PEEK ? rights_copy(p->rights) : MOVE(p->rights);
	if (m->rights)
		rights_land(m->rights);
	m->ended = true;
}

static size_t peek_offset(const struct socket *s, const struct message *m)
{
	if (!(m->flags & MSG_PEEK))
		return 0;
	return s->options.peek_offset >= 0 ? (size_t)s->options.peek_offset : m->done;
}

static void move_peek_offset(struct socket *s, const struct message *m, size_t len)
{
	int *offset = &s->options.peek_offset;

	if (*offset >= 0)
		*offset = m->flags & MSG_PEEK ? *offset + (int)len : MAX(*offset - (int)len, 0);
}

/* The packet that holds the byte at `*offset`, which becomes an offset into what is left of it. */
static struct packet *packet_at(const struct unix_socket *u, size_t *offset)
{
	struct packet *p = packet_first(&u->queue);

	for (; p && *offset && *offset >= p->len - p->consumed; p = TAILQ_NEXT(p, link))
		*offset -= p->len - p->consumed;
	return p;
}

static int nothing_to_read(struct socket *s, const struct message *m)
{
	if (!m->done)
		TRY(socket_take_error(s));
	if (s->type == SOCK_DGRAM && (m->flags & MSG_DONTWAIT))
		return -EAGAIN;
	return s->shutdown & SHUTDOWN_RECEIVE ? 0 : -EAGAIN;
}

ssize_t unix_datagram_receive(struct socket *s, struct message *m)
{
	struct unix_socket *u = unix_of(s);
	size_t offset = peek_offset(s, m), room = m->io->left;
	struct packet *p = packet_at(u, &offset);

	if (s->type == SOCK_SEQPACKET && !u->peer)
		return -ENOTCONN;
	if (m->flags & MSG_OOB)
		return -EOPNOTSUPP;
	TRY(socket_take_error(s));
	if (!p)
		return nothing_to_read(s, m);

	ssize_t result = packet_deliver(p, offset, s, m);

	give_sender(s, p, m);
	give_rights(p, m);
	move_peek_offset(s, m, m->flags & MSG_PEEK ? room - m->io->left : p->len);
	if (!(m->flags & MSG_PEEK))
		dequeue(u, p);
	return result;
}

/* The byte leaves an empty packet behind, so that reads still stop at its place. */
static ssize_t receive_urgent(struct unix_socket *u, struct message *m)
{
	struct packet *p = u->urgent;

	if (!p || u->socket.options.oob_inline)
		return -EINVAL;
	if (!(m->flags & MSG_PEEK)) {
		u->urgent = NULL;
		u->unread--;
		p->consumed = 1;
	}
	m->result_flags |= MSG_OOB;
	io_put(m->io, p->bytes, 1);
	return 1;
}

static bool same_sender(const struct credentials *a, const struct credentials *b)
{
	return a->pid == b->pid && a->uid == b->uid && a->gid == b->gid;
}

/* Whether a read that has already given bytes of `m->sender`'s ends before this packet. */
static bool ends_before(const struct socket *s, const struct packet *p, const struct message *m)
{
	return p->local.marked || (wants_sender(s) && !same_sender(&p->local.sender, &m->sender));
}

/* Gives what it can of one packet, and removes the packet if that finishes it. */
static size_t read_packet(struct unix_socket *u, struct packet *p, size_t offset, struct message *m)
{
	struct socket *s = &u->socket;
	bool skipped = p->local.marked && (p->consumed || !s->options.oob_inline);
	size_t start = p->consumed + offset;
	size_t len = skipped ? 0 : io_put(m->io, p->bytes + start, p->len - start);

	if (!skipped && !m->sender.pid) {
		m->sender = credentials_get(&p->local.sender);
		give_sender(s, p, m);
	}
	if (!skipped)
		give_rights(p, m);
	move_peek_offset(s, m, len);
	if (m->flags & MSG_PEEK)
		return len;
	p->consumed += len;
	u->unread -= len;
	if (skipped || p->consumed == p->len)
		dequeue(u, p);
	return len;
}

ssize_t unix_stream_receive(struct socket *s, struct message *m)
{
	struct unix_socket *u = unix_of(s);
	size_t offset = peek_offset(s, m), done = 0;

	if (!u->peer)
		return -EINVAL;
	if (m->flags & MSG_OOB)
		return receive_urgent(u, m);
	for (struct packet *p = packet_at(u, &offset), *next; p && !m->ended;
	     p = next, offset = 0) {
		next = TAILQ_NEXT(p, link);
		if (m->sender.pid && ends_before(s, p, m))
			m->ended = true;
		else
			done += read_packet(u, p, offset, m);
		if (!m->io->left)
			return (ssize_t)done;
	}
	return done || m->ended ? (ssize_t)done : nothing_to_read(s, m);
}

uint32_t unix_poll(struct socket *s)
{
	struct unix_socket *u = unix_of(s);
	uint32_t events = socket_poll_state(s);

	if (u->queue.count || u->connection_count)
		events |= POLL_READABLE;
	if (u->urgent)
		events |= POLLPRI;
	if (s->type != SOCK_DGRAM && !u->peer && !s->listening)
		events |= POLLHUP;
	if (u->peer && is_full_for(u->peer, u))
		unix_wait_for_room(u);
	else if (has_much_room(u))
		events |= POLL_ALL_WRITABLE;
	return events;
}

int unix_count(struct socket *s, unsigned request)
{
	const struct unix_socket *u = unix_of(s);
	const struct packet *first = packet_first(&u->queue);

	switch (request) {
	case SIOCINQ:
		if (s->listening)
			return -EINVAL;
		return (int)(s->type != SOCK_DGRAM ? u->unread : first ? first->len : 0);
	case SIOCOUTQ:
		return (int)u->sent_weight;
	case SIOCATMARK:
		return first && first->local.marked;
	default:
		return -ENOTTY;
	}
}

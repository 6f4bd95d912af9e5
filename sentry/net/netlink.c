#include "sentry/net/netlink.h"

#include <linux/rtnetlink.h>

#include "lib/log.h"
#include "sentry/kernel/task.h"
#include "sentry/net/objects.h"
#include "sentry/net/option.h"
#include "sentry/sync/heap.h"

enum {
	REPLY_MAX = 4096,
	FIRST_SPARE_PORT = -4096,
	GROUP_BITS = 32,
};

static void pad(struct writer *w)
{
	static const uint8_t zeroes[NLMSG_ALIGNTO];

	writer_bytes(w, zeroes, NLMSG_ALIGN(w->wanted) - w->wanted);
}

void netlink_begin(struct netlink_exchange *x, uint16_t type, const void *body, size_t len)
{
	struct nlmsghdr header = { 0, type, x->dump ? NLM_F_MULTI : 0, x->header.nlmsg_seq,
				   x->port };

	x->start = x->reply.wanted;
	WRITE(&x->reply, &header);
	writer_bytes(&x->reply, body, len);
	pad(&x->reply);
}

void netlink_attribute(struct netlink_exchange *x, uint16_t type, const void *data, size_t len)
{
	struct nlattr header = { (uint16_t)(sizeof(header) + len), type };

	WRITE(&x->reply, &header);
	writer_bytes(&x->reply, data, len);
	pad(&x->reply);
}

void netlink_end(struct netlink_exchange *x)
{
	uint32_t len = (uint32_t)(x->reply.wanted - x->start);

	BUG_ON(writer_overflowed(&x->reply));
	memcpy(x->reply.bytes + x->start, &len, sizeof(len));
}

/* What follows a header of `header_len` bytes in a record of `len`, less the padding. */
static int take_record(struct reader *r, size_t len, size_t header_len, struct reader *ret)
{
	struct reader padding;

	if (len < header_len)
		return -EBADMSG;
	TRY(reader_take(r, len - header_len, ret));
	return reader_take(r, MIN(NLMSG_ALIGN(len) - len, r->left), &padding);
}

bool netlink_next(struct reader *messages, struct nlmsghdr *header, struct reader *body)
{
	return READ(messages, header) == 0 &&
	       take_record(messages, header->nlmsg_len, sizeof(*header), body) == 0;
}

int netlink_find(struct reader attributes, uint16_t type, struct reader *ret)
{
	struct nlattr header;

	while (READ(&attributes, &header) == 0 &&
	       take_record(&attributes, header.nla_len, sizeof(header), ret) == 0)
		if ((header.nla_type & NLA_TYPE_MASK) == type)
			return 0;
	return -ENOENT;
}

static bool has_room(const struct netlink_socket *s)
{
	return s->queue.weight < (size_t)s->socket.options.receive_buffer;
}

static void post(struct netlink_socket *s, bool fits, const void *bytes, size_t len)
{
	struct io src = io_over(bytes, len, 0);
	struct packet *p = fits ? packet_create(&src, len) : NULL;

	if (p) {
		packet_push(&s->queue, p);
		socket_wake(&s->socket, POLL_READABLE);
	} else if (!s->no_overruns) {
		socket_fail(&s->socket, ENOBUFS);
	}
}

int netlink_check(const struct file *f)
{
	const struct socket *s = socket_of(f);

	if (!s)
		return -ENOTSOCK;
	return s->family == AF_NETLINK ? 0 : -EINVAL;
}

void netlink_post(struct file *f, const void *bytes, size_t len)
{
	struct netlink_socket *s = netlink_of(socket_of(f));

	post(s, has_room(s), bytes, len);
}

void netlink_flush(struct netlink_exchange *x)
{
	if (x->reply.wanted)
		post(x->socket, x->fits, x->reply.bytes, x->reply.wanted);
	x->reply.wanted = 0;
}

/* An error quotes the request, unless the socket asks otherwise or it is too long. */
static void acknowledge(struct netlink_socket *s, struct netlink_exchange *x, int error)
{
	struct nlmsgerr answer = { error, x->header };
	bool quotes = error && !s->short_acks && x->body.left < REPLY_MAX / 2;
	uint16_t flags = quotes ? 0 : NLM_F_CAPPED;

	netlink_begin(x, NLMSG_ERROR, &answer, sizeof(answer));
	memcpy(x->reply.bytes + offsetof(struct nlmsghdr, nlmsg_flags), &flags, sizeof(flags));
	if (quotes)
		writer_bytes(&x->reply, x->body.at, x->body.left);
	pad(&x->reply);
	netlink_end(x);
}

static void serve(struct netlink_socket *s, struct netlink_exchange *x)
{
	uint16_t type = x->header.nlmsg_type, flags = x->header.nlmsg_flags;
	bool request = (flags & NLM_F_REQUEST) && type >= NLMSG_MIN_TYPE;
	bool gets = (type & 3) == (RTM_GETLINK & 3);
	int result = 0;

	x->fits = has_room(s);
	x->dump = request && gets && (flags & NLM_F_DUMP);
	if (request)
		result = gets || x->privileged ? route_serve(x) : -EPERM;
	netlink_flush(x);
	if (x->dump && result == 0) {
		netlink_begin(x, NLMSG_DONE, &result, sizeof(result));
		netlink_end(x);
	} else if (result < 0 || (flags & NLM_F_ACK)) {
		acknowledge(s, x, result);
	}
	netlink_flush(x);
}

static bool port_taken(struct network *net, uint32_t port)
{
	struct socket *s;

	LIST_FOREACH(s, &net->netlink_sockets, in_network)
		if (netlink_of(s)->port == port)
			return true;
	return false;
}

/* A process's first socket is numbered after it. */
static void need_port(struct netlink_socket *s, const struct task *t)
{
	struct network *net = s->socket.net;

	if (s->port)
		return;

	uint32_t port = task_sees(t, t->process->pid);

	while (port_taken(net, port))
		port = FIRST_SPARE_PORT - net->next_port++ % (INT32_MAX / 2);
	s->port = port;
}

static int check_address(const struct address *address)
{
	return address->len >= sizeof(address->nl) && address->family == AF_NETLINK ? 0 : -EINVAL;
}

/* Only the kernel can be written to. */
static int check_destination(const struct socket *s, const struct address *address)
{
	TRY(check_address(address));
	if (!address->nl.nl_pid && !address->nl.nl_groups)
		return 0;
	return network_capable(s->net, task_current()->cred, CAP_NET_ADMIN) ? -EOPNOTSUPP : -EPERM;
}

static ssize_t netlink_send(struct socket *socket, struct message *m)
{
	struct netlink_socket *s = netlink_of(socket);
	const struct task *t = task_current();
	size_t len = m->io->left;
	char reply[REPLY_MAX];

	if (m->flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (!len)
		return -ENODATA;
	if (m->address)
		TRY(check_destination(socket, m->address));
	if (len > (size_t)socket->options.send_buffer)
		return -EMSGSIZE;
	need_port(s, t);

	SCOPED(heap) void *copy = heap_copy(m->io->at, len);
	struct reader requests = reader_of(copy, len);
	struct netlink_exchange x = {
		.net = socket->net,
		.socket = s,
		.privileged = network_capable(socket->net, t->cred, CAP_NET_ADMIN) &&
			      network_capable(socket->net, socket->file->cred, CAP_NET_ADMIN),
		.port = s->port,
		.reply = writer_of(reply, sizeof(reply)),
	};

	if (!copy)
		return -ENOBUFS;
	while (netlink_next(&requests, &x.header, &x.body))
		serve(s, &x);
	return (ssize_t)io_advance(m->io, len);
}

static void show_address(uint32_t port, uint32_t groups, struct address *ret)
{
	ret->nl = (struct sockaddr_nl){ AF_NETLINK, 0, port, groups };
	ret->len = sizeof(ret->nl);
}

static ssize_t netlink_receive(struct socket *socket, struct message *m)
{
	static const struct nl_pktinfo no_group;
	static const struct ucred kernel;
	struct netlink_socket *s = netlink_of(socket);
	struct packet *p = packet_first(&s->queue);

	if (m->flags & MSG_OOB)
		return -EOPNOTSUPP;
	TRY(socket_take_error(socket));
	if (!p)
		return -EAGAIN;

	ssize_t result = packet_deliver(p, 0, socket, m);

	if (m->address)
		show_address(0, 0, m->address);
	if (s->want_info)
		CONTROL_PUT(m, SOL_NETLINK, NETLINK_PKTINFO, &no_group);
	if (socket->options.pass_credentials)
		CONTROL_PUT(m, SOL_SOCKET, SCM_CREDENTIALS, &kernel);
	if (!(m->flags & MSG_PEEK))
		packet_free(&s->queue, p);
	return result;
}

static int netlink_bind(struct socket *socket, struct task *t, const struct address *address)
{
	struct netlink_socket *s = netlink_of(socket);

	TRY(check_address(address));
	if (s->port && address->nl.nl_pid != s->port)
		return -EINVAL;
	if (!s->port && address->nl.nl_pid && port_taken(socket->net, address->nl.nl_pid))
		return -EADDRINUSE;
	s->port = address->nl.nl_pid;
	s->groups = address->nl.nl_groups;
	need_port(s, t);
	return 0;
}

static int netlink_connect(struct socket *s, struct task *t, const struct address *address,
			   bool nonblock)
{
	if (address->len >= sizeof(address->family) && address->family == AF_UNSPEC)
		return 0;
	TRY(check_destination(s, address));
	need_port(netlink_of(s), t);
	return 0;
}

static int netlink_name(struct socket *socket, bool peer, struct address *ret)
{
	const struct netlink_socket *s = netlink_of(socket);

	show_address(peer ? 0 : s->port, peer ? 0 : s->groups, ret);
	return 0;
}

static uint32_t netlink_poll(struct socket *s)
{
	return socket_poll_state(s) | POLL_ALL_WRITABLE |
	       (netlink_of(s)->queue.count ? POLL_READABLE : 0);
}

static void netlink_close(struct socket *s)
{
	packet_queue_clear(&netlink_of(s)->queue);
}

#define ROW(name, field)                                                                           \
	{                                                                                          \
		SOL_NETLINK, name, offsetof(struct netlink_socket, field), true                    \
	}

const struct option_row netlink_option_rows[] = {
	ROW(NETLINK_PKTINFO, want_info),      ROW(NETLINK_CAP_ACK, short_acks),
	ROW(NETLINK_EXT_ACK, extended_acks),  ROW(NETLINK_GET_STRICT_CHK, strict),
	ROW(NETLINK_NO_ENOBUFS, no_overruns), { 0 },
};

static int netlink_get_option(struct socket *s, struct option *o)
{
	return option_row_get(option_find(netlink_option_rows, o), s, o);
}

static int netlink_set_option(struct socket *socket, const struct option *o)
{
	struct netlink_socket *s = netlink_of(socket);
	int group;

	if (o->level != SOL_NETLINK ||
	    (o->name != NETLINK_ADD_MEMBERSHIP && o->name != NETLINK_DROP_MEMBERSHIP))
		return option_row_set(option_find(netlink_option_rows, o), socket, o);
	TRY(option_int_in(o, &group));
	if (group < 1 || group > RTNLGRP_MAX)
		return -EINVAL;

	uint32_t bit = group <= GROUP_BITS ? 1u << (group - 1) : 0;

	s->groups = o->name == NETLINK_ADD_MEMBERSHIP ? s->groups | bit : s->groups & ~bit;
	return 0;
}

static const struct socket_ops netlink_ops = {
	.bind = netlink_bind,
	.connect = netlink_connect,
	.name = netlink_name,
	.send = netlink_send,
	.receive = netlink_receive,
	.poll = netlink_poll,
	.close = netlink_close,
	.get_option = netlink_get_option,
	.set_option = netlink_set_option,
};

int netlink_create(struct network *net, int type, int protocol, struct socket **ret)
{
	if (type != SOCK_RAW && type != SOCK_DGRAM)
		return -ESOCKTNOSUPPORT;
	if (protocol != NETLINK_ROUTE) {
		log_unsupported("netlink protocol %d", protocol);
		return -EPROTONOSUPPORT;
	}

	struct netlink_socket *s =
		socket_alloc(sizeof(*s), &netlink_ops, net, &net->netlink_sockets);

	if (!s)
		return -ENOMEM;
	packet_queue_init(&s->queue);
	*ret = &s->socket;
	return 0;
}

/*
 * Sockets. A protocol embeds a `struct socket` at the start of its own structure and supplies the
 * ops; the file, the common options, waiting and the guest's buffers are dealt with in front of it.
 *
 * A socket is *closed* when its file goes, and freed when the last peer or queued message that
 * names it lets go. An op does not sleep: it returns -EAGAIN, and wakes the socket when another try
 * is worthwhile. Only the ops that say so yield.
 */
#pragma once

#include "sentry/net/message.h"
#include "sentry/net/network.h"
#include "sentry/vfs/file.h"

struct option;
struct socket;

enum shutdown_bits {
	SHUTDOWN_RECEIVE = 1,
	SHUTDOWN_SEND = 2,
	SHUTDOWN_BOTH = SHUTDOWN_RECEIVE | SHUTDOWN_SEND,
};

#define POLL_ALL_WRITABLE (POLL_WRITABLE | POLLWRBAND)

/* `listen`, `accept` and `shutdown` are optional: EOPNOTSUPP. So are those after `close`. */
struct socket_ops {
	/* These two may yield. After -EAGAIN, `connect` is called again once POLLOUT is woken. */
	int (*bind)(struct socket *s, struct task *t, const struct address *address);
	int (*connect)(struct socket *s, struct task *t, const struct address *address,
		       bool nonblock);
	int (*listen)(struct socket *s, struct task *t, int backlog);
	/* Gives the reference to a socket that has no file yet, and its peer's address. */
	int (*accept)(struct socket *s, struct socket **ret, struct address *peer);
	int (*name)(struct socket *s, bool peer, struct address *ret);
	int (*shutdown)(struct socket *s, enum shutdown_bits how);
	/* Each advances the message's cursor. Either may yield. A datagram goes whole or not at
	 * all. */
	ssize_t (*send)(struct socket *s, struct message *m);
	ssize_t (*receive)(struct socket *s, struct message *m);
	uint32_t (*poll)(struct socket *s);
	void (*close)(struct socket *s);

	/* For what the common code does not know. They yield; -ENOPROTOOPT for an unknown option.
	 */
	int (*get_option)(struct socket *s, struct option *o);
	int (*set_option)(struct socket *s, const struct option *o);
	/* The answer to SIOCINQ, SIOCOUTQ or SIOCATMARK; -ENOTTY for another request. */
	int (*count)(struct socket *s, unsigned request);
	void (*destroy)(struct socket *s); /* before it is freed */
	bool all_options;                  /* the two on options are asked about SOL_SOCKET's too */
};

/* SOL_SOCKET's, which a connection inherits from its listener. */
struct socket_options {
	int reuse_address, reuse_port, broadcast, keep_alive, oob_inline, dont_route, no_check;
	int pass_credentials, pass_security, pass_pidfd, timestamp, timestamp_ns, overflows;
	int priority, mark, receive_low_water, peek_offset, bound_index;
	int send_buffer, receive_buffer;
	bool send_buffer_set;
	struct linger linger;
	int64_t send_timeout, receive_timeout; /* FOREVER: none */
};

struct socket {
	struct ref ref;
	const struct socket_ops *ops;
	struct network *net; /* holds a reference to its namespace */
	int family, type, protocol;
	struct file *file; /* borrowed; NULL before accept() and once closed */
	struct waitq waitq;
	bool listening, closed;
	bool unclaimed, renewed;        /* see objects.h, and `renewed` in a file */
	const struct container *opener; /* only compared; NULL before accept() */
	unsigned shutdown;
	int error; /* a positive errno that is waiting to be reported */
	uid_t uid;
	struct socket_options options;
	struct credentials peer; /* for SO_PEERCRED */
	struct dialled *dialled; /* while the broker relays it (dialled.h); else NULL */
	LIST_ENTRY(socket) in_network;
};

/* socket(2) and socketpair(2), with the flags taken out of `type`; `flags` may be O_NONBLOCK. */
MUST_USE int socket_open(struct task *t, int family, int type, int protocol, unsigned flags,
			 struct file **ret);
MUST_USE int socket_open_pair(struct task *t, int family, int type, int protocol, unsigned flags,
			      struct file *ret[2]);

/* These two wait, unless the file is non-blocking. */
MUST_USE int socket_connect(struct socket *s, struct task *t, const struct address *address);
MUST_USE int socket_accept(struct socket *s, unsigned flags, struct address *peer,
			   struct file **ret);

/* file_wait() under the socket's timeout. As in Linux, a handler never restarts a timed wait. */
MUST_USE long socket_wait(struct socket *s, uint32_t events, bool nonblock,
			  long (*attempt)(struct file *f, void *argument), void *argument);

/* Borrowed; NULL if the file is not a socket. */
struct socket *socket_of(const struct file *f);

struct socket *socket_get(struct socket *s);
void socket_put(struct socket *s);
DEFINE_DROP(socket, socket_put)

/* The rest is for protocols. */

/* A zeroed block of `size` bytes that starts with a socket, which is put in `list`; or NULL. */
MUST_USE void *socket_alloc(size_t size, const struct socket_ops *ops, struct network *net,
			    struct socket_list *list);

/* Makes `s` what a listener's connection starts as. */
void socket_inherit(struct socket *s, const struct socket *listener);

/* Closes a socket that has no file, and drops the reference that the file would have held. */
void socket_close(struct socket *s);

static inline void socket_wake(struct socket *s, uint32_t events)
{
	waitq_wake(&s->waitq, events);
}

void socket_fail(struct socket *s, int error);

/* The waiting error as a negative errno, once; or 0. */
MUST_USE int socket_take_error(struct socket *s);

/* The poll bits that follow from the error and from shutting down. */
uint32_t socket_poll_state(const struct socket *s);

/* The kind that this namespace has for the family. Yields. */
MUST_USE int socket_create(struct network *net, int family, int type, int protocol,
			   struct socket **ret);

/* Each family's socket(2), which leaves `family` and `type` to the caller. */
MUST_USE int unix_create(struct network *net, int type, int protocol, struct socket **ret);
MUST_USE int inet_create(struct network *net, int family, int type, int protocol,
			 struct socket **ret);
MUST_USE int netlink_create(struct network *net, int type, int protocol, struct socket **ret);
void unix_pair(struct socket *a, struct socket *b, struct task *t);

/* The requests about interfaces, which any socket answers. Yields. */
MUST_USE int interface_ioctl(struct socket *s, struct task *t, unsigned request, gptr arg);

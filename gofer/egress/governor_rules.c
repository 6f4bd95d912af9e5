/* The host surface of a governed sandbox's broker. It opens no file and starts nothing. */
#include "gofer/broker/rows.h"

#define NOT_EXECUTABLE ARG_MASKED(2, PROT_EXEC, 0)
#define PAIR_OF(type)                                                                              \
	{                                                                                          \
		INT_IS(0, AF_UNIX), INT_IS(1, (type) | SOCK_NONBLOCK | SOCK_CLOEXEC)               \
	}
#define SET_OPTION(why, level, name)                                                               \
	{                                                                                          \
		SYS_setsockopt, why,                                                               \
		{                                                                                  \
			INT_IS(1, level), INT_IS(2, name)                                          \
		}                                                                                  \
	}

static const struct host_rule rows[] = {
	BROKER_ROWS,

	{ SYS_epoll_wait, "wait for requests, sockets and timers" },
	{ SYS_epoll_ctl, "choose what to wait for" },
	{ SYS_poll, "find a socket that the guest has just closed" },
	{ SYS_socketpair, "relay a connection", PAIR_OF(SOCK_STREAM) },
	{ SYS_socketpair, "relay datagrams", PAIR_OF(SOCK_SEQPACKET) },
	{ SYS_recvfrom, "receive what is relayed" },
	{ SYS_sendto, "send what is relayed", { INT_IS(3, MSG_NOSIGNAL) } },
	{ SYS_shutdown, "end one direction of a relayed connection" },
	{ SYS_getsockname, "tell the guest its own address" },
	SET_OPTION("relay without delay", SOL_TCP, TCP_NODELAY),
	SET_OPTION("notice a peer that has vanished", SOL_SOCKET, SO_KEEPALIVE),
	SET_OPTION("pass on a reset", SOL_SOCKET, SO_LINGER),
	SET_OPTION("bind a relayed socket as the guest did", SOL_IPV6, IPV6_V6ONLY),
	{ SYS_getrandom, "draw the numbers of queries, and keys" },
	{ SYS_getpid, "OpenSSL checks that it has not forked" },
	{ SYS_futex, "OpenSSL initialises its parts once" },
	{ SYS_brk, "grow and shrink the heap" },
	{ SYS_mmap, "grow the heap, never as code", { NOT_EXECUTABLE } },
	{ SYS_mremap, "resize a large block" },
	{ SYS_munmap, "release memory" },
	{ SYS_madvise, "release memory" },
	{ SYS_openat, "libraries look for the host's settings", .verdict = RULE_REFUSE },
};

const struct host_rules host_rules = { rows, ARRAY_SIZE(rows) };

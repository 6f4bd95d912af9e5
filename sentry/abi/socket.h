/* Linux's layouts for sockets. Addresses and options have the C library's, which hold no pointer.
 */
#pragma once

#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "sentry/abi/address.h"

enum {
	ABI_SOCK_TYPE_MASK = 0xf,
	ABI_SOCK_MAX = 11,
	ABI_AF_MAX = 46,
	ABI_SCM_MAX_FD = 253,
	ABI_SCM_PIDFD = 4,
	ABI_SO_PASSPIDFD = 76,
	ABI_SO_PEERPIDFD = 77,
};

struct abi_msghdr {
	gptr name;
	int32_t namelen, padding1;
	gptr iov;
	uint64_t iovlen;
	gptr control;
	uint64_t controllen;
	int32_t flags, padding2;
};
_Static_assert(sizeof(struct abi_msghdr) == 56, "Linux x86-64 layout");

struct abi_mmsghdr {
	struct abi_msghdr header;
	uint32_t len, padding;
};

struct abi_cmsghdr {
	uint64_t len;
	int32_t level, type;
};

struct abi_ifconf {
	int32_t len, padding;
	gptr buffer;
};

/* An address of any family, with the length that the guest gave or will be told. */
struct address {
	union {
		sa_family_t family;
		struct sockaddr_un un;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
		struct sockaddr_nl nl;
		struct sockaddr_storage storage;
	};
	uint32_t len, padding;
};

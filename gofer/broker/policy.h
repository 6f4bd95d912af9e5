/* Where the guest may send to. The decision is a pure function. */
#pragma once

#include <netinet/in.h>

#include "lib/base.h"

/* All zeroes is the default. */
struct network_policy {
	bool allow_metadata;
};

struct destination {
	int protocol;            /* an IPPROTO_ */
	struct in6_addr address; /* an IPv4 address is in its mapped form */
	uint16_t port;           /* in the machine's byte order */
};

enum network_verdict {
	NETWORK_ALLOWED,
	NETWORK_DENIED_METADATA,
};

enum network_verdict network_decide(const struct network_policy *policy,
				    const struct destination *to);

/*
 * Answering the guest's DNS queries. Nothing of a query leaves but an allowed name, in lower case,
 * and whether A or AAAA is wanted. A name that is not allowed does not exist.
 */
#pragma once

#include "gofer/broker/policy.h"
#include "gofer/egress/dns.h"
#include "lib/list.h"

/* All zeroes but `answered` has asked nothing. */
struct asker {
	/* May be called before lookup_start() returns. It must not free the asker. */
	void (*answered)(struct asker *asker, const struct destination *server,
			 struct reader message);
	LIST_HEAD(, lookup) waiting;
};

/* `server` is whom the guest takes us for. A malformed query is -EBADMSG, and has no answer. */
MUST_USE int lookup_start(struct asker *asker, const struct destination *server,
			  struct reader message);

/* No answer comes afterwards. */
void asker_cancel(struct asker *asker);

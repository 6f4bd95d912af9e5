/* Asking the name servers, through c-ares, which makes each query from a name and a type alone. */
#pragma once

#include "gofer/egress/dns.h"

/* Leaves a message. It reads the host's files, so it comes before the jail. */
MUST_USE int resolver_open(struct arena *a, string_list servers);

struct resolution {
	enum dns_type type;
	/* Called once for each resolve(), perhaps before that returns. */
	void (*done)(struct resolution *r, const struct dns_answer *answer);
};

void resolve(const char *name, struct resolution *r);

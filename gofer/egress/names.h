/*
 * Which names lead to which addresses: by the hosts file, and by the answers that the guest was
 * given. Programs keep an address beyond its TTL, so an answer is forgotten only for lack of room.
 */
#pragma once

#include "gofer/egress/dns.h"
#include "lib/list.h"

struct name_entry {
	struct in6_addr address;
	const char *name;
	bool in_hosts, looked_up;
	RB_ENTRY(name_entry) by_address;
	TAILQ_ENTRY(name_entry) by_age;
};

MUST_USE int names_read_hosts(struct arena *a, const char *text);

/* Whether the hosts file has the name; its addresses of the query's type are then added. */
bool names_answer_from_hosts(const struct dns_query *query, struct dns_answer *answer);

/* With no address, these two are about the name having been asked for at all. */
MUST_USE int names_remember(const char *name, const struct in6_addr *address);
bool names_has(const char *name, const struct in6_addr *address);

/* The names of an address in turn, from an `after` of NULL. */
const struct name_entry *names_next(const struct in6_addr *address, const struct name_entry *after);

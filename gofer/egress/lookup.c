#include "gofer/egress/lookup.h"

#include <stdio.h>
#include <stdlib.h>

#include "gofer/audit/client.h"
#include "gofer/egress/names.h"
#include "gofer/egress/resolver.h"
#include "gofer/egress/way.h"

enum {
	LOOKUPS_MAX = 512,
	WILDCARD_BYTES = 4096,
	WILDCARD_BYTES_PER_SECOND = 1,
};

struct lookup {
	struct resolution resolution;
	struct asker *asker; /* NULL once it has gone */
	LIST_ENTRY(lookup) link;
	struct destination server;
	struct dns_query query;
	size_t next_domain; /* of the search list */
	struct audit_speaker speaker;
};

static size_t lookup_count;

/* What a guest may choose of the names that it asks for, and so tell their zones' servers. */
static struct bucket wildcard_bytes = { WILDCARD_BYTES, WILDCARD_BYTES_PER_SECOND };

static struct egress_decision decide(const char *name)
{
	return egress_decide(&governance.rules,
			     &(struct egress_target){ name, NULL, EGRESS_ANY_PORT });
}

/* With a `rule`, as denied. */
static int record(const struct dns_query *query, const char *addresses, const char *rule)
{
	char type[sizeof("TYPE65535")];

	(void)snprintf(type, sizeof(type), "TYPE%u", query->type);
	return audit_record(&(struct audit_event){ AUDIT_LOOKUP, rule,
						   .action = query->type == DNS_A      ? "A"
							     : query->type == DNS_AAAA ? "AAAA"
										       : type,
						   .host = query->name, .address = addresses });
}

static int publish(const struct dns_query *query, const struct dns_answer *answer)
{
	char list[DNS_ADDRESSES_MAX * INET6_ADDRSTRLEN], text[INET6_ADDRSTRLEN];
	struct writer w = writer_of(list, sizeof(list));

	for (size_t i = 0; i < answer->count; i++)
		writer_printf(&w, "%s%s", i ? " " : "",
			      egress_address_text(&answer->addresses[i], text));
	if (answer->count)
		TRY(record(query, writer_finish(&w), NULL));
	for (size_t i = 0; i < answer->count; i++)
		TRY(names_remember(query->name, &answer->addresses[i]));
	return 0;
}

static void finish(struct lookup *l, const struct dns_answer *answer)
{
	static const struct dns_answer failure = { DNS_FAILED };
	uint8_t message[DNS_ANSWER_MAX];
	size_t len = dns_write_answer(&l->query, publish(&l->query, answer) ? &failure : answer,
				      message);

	if (l->asker) {
		LIST_REMOVE(l, link);
		l->asker->answered(l->asker, &l->server, reader_of(message, len));
	}
	lookup_count--;
	free(l);
}

static void finish_with(struct lookup *l, enum dns_code code)
{
	finish(l, &(struct dns_answer){ code });
}

/* The guest's own search gets nowhere if only the short name is allowed, so we search for it. */
static bool search_on(struct lookup *l)
{
	char name[EGRESS_NAME_SIZE];

	while (l->next_domain < governance.config->search.count) {
		if (!name_in_domain(l->query.name, l->next_domain++, name))
			continue;

		struct egress_decision decision = decide(name);

		if (decision.allowed || !decision.rule->text) {
			resolve(name, &l->resolution);
			return true;
		}
	}
	return false;
}

static void on_resolved(struct resolution *r, const struct dns_answer *answer)
{
	struct lookup *l = CONTAINER_OF(r, struct lookup, resolution);
	bool is_short = !strchr(l->query.name, '.');

	audit_speaker = l->speaker;
	if (answer->code == DNS_OK || (answer->code == DNS_FAILED && !is_short) || !search_on(l))
		finish(l, answer);
}

/* Such a query is a step of the guest's search for an allowed name, and no attempt on another. */
static bool is_search_step(const char *name)
{
	char stem[EGRESS_NAME_SIZE];
	size_t len = strlen(name);

	FOR_EACH(domain, governance.config->search) {
		size_t cut = len - MIN(len, strlen(*domain) + 1);

		if (cut && name[cut] == '.' && !strcmp(name + cut + 1, *domain) &&
		    egress_name_clean(name, cut, stem) == 0 && decide(stem).allowed)
			return true;
	}
	return false;
}

static void deny(struct lookup *l, const char *rule, const struct policy_rule *by)
{
	if (!by || by->text || !is_search_step(l->query.name))
		IGNORE(record(&l->query, NULL, rule));
	finish_with(l, DNS_NO_SUCH_NAME);
}

static bool within_wildcard_limit(const char *name, size_t free_bytes)
{
	return !free_bytes || names_has(name, NULL) ||
	       (bucket_take(&wildcard_bytes, free_bytes) && names_remember(name, NULL) == 0);
}

static void look_up(struct lookup *l, size_t free_bytes)
{
	struct dns_answer answer = { DNS_OK };
	bool wants_address = l->query.type == DNS_A || l->query.type == DNS_AAAA;

	if (wants_address && names_answer_from_hosts(&l->query, &answer) && answer.count)
		finish(l, &answer);
	else if (lookup_count > LOOKUPS_MAX || record(&l->query, NULL, NULL) < 0)
		finish_with(l, DNS_FAILED);
	else if (!wants_address || names_answer_from_hosts(&l->query, &answer))
		finish_with(l, DNS_OK);
	else {
		l->next_domain = free_bytes ? SIZE_MAX : 0;
		resolve(l->query.name, &l->resolution);
	}
}

static void judge(struct lookup *l)
{
	struct egress_decision decision = decide(l->query.is_host ? l->query.name : NULL);

	if (!decision.allowed)
		deny(l, rule_text(decision.rule), l->query.is_host ? decision.rule : NULL);
	else if (!within_wildcard_limit(l->query.name, decision.free_bytes))
		deny(l, "the limit on new names under a wildcard", NULL);
	else
		look_up(l, decision.free_bytes);
}

int lookup_start(struct asker *asker, const struct destination *server, struct reader message)
{
	struct dns_query query;

	TRY(dns_parse_query(message, &query));

	struct lookup *l = malloc(sizeof(*l));

	if (!l)
		return -ENOBUFS;
	*l = (struct lookup){ { query.type, on_resolved }, asker, .server = *server, query };
	l->speaker = audit_speaker;
	LIST_INSERT_HEAD(&asker->waiting, l, link);
	lookup_count++;
	judge(l);
	return 0;
}

void asker_cancel(struct asker *asker)
{
	struct lookup *l;

	while ((l = LIST_FIRST(&asker->waiting))) {
		LIST_REMOVE(l, link);
		l->asker = NULL;
	}
}

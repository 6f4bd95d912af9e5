#include "gofer/egress/way.h"

#include <linux/rtnetlink.h>
#include <stdio.h>

#include "gofer/audit/client.h"
#include "gofer/broker/http/inspection.h"
#include "gofer/egress/names.h"
#include "lib/log.h"

enum {
	HTTP_PORT = 80,
	HTTPS_PORT = 443,
	SECONDS_PER_MINUTE = 60,
};

/* It listens on a port of chance behind port 53, and would pass any query on. */
static const struct in6_addr docker_resolver = { .s6_addr = { [10] = 0xff, 0xff, 127, 0, 0, 11 } };

struct governance governance;

static bool lower(struct bucket *b, uint64_t limit, int seconds)
{
	if (!limit || (b->size > 0 && b->size <= (double)limit))
		return false;
	*b = (struct bucket){ (double)limit, (double)limit / seconds };
	return true;
}

int governance_init(struct arena *a, const struct broker_config *config)
{
	governance.config = config;
	FOR_EACH(policy, config->policies) {
		lower(&governance.bytes, policy->egress.bytes_per_second, 1);
		lower(&governance.callers, policy->egress.callers_per_minute, SECONDS_PER_MINUTE);
		if (lower(&governance.connections, policy->egress.connections_per_minute,
			  SECONDS_PER_MINUTE))
			governance.connection_limit =
				(struct policy_rule){ "egress.connections_per_minute", NULL,
						      policy->origin };
	}
	return egress_compile(a, &config->policies, &governance.rules);
}

const char *rule_text(const struct policy_rule *rule)
{
	static char text[AUDIT_MAX_TEXT];
	struct writer w = writer_of(text, sizeof(text));

	policy_rule_write(&w, rule);
	return writer_finish(&w);
}

bool name_in_domain(const char *name, size_t domain, char ret[EGRESS_NAME_SIZE])
{
	return snprintf(ret, EGRESS_NAME_SIZE, "%s.%s", name,
			governance.config->search.at[domain]) < EGRESS_NAME_SIZE;
}

int destination_family(const struct destination *to)
{
	return IN6_IS_ADDR_V4MAPPED(&to->address) ? AF_INET : AF_INET6;
}

socklen_t destination_show(const struct destination *to, int family, union broker_address *ret)
{
	*ret = (union broker_address){ .in6 = { 0 } };
	if (family == AF_INET && destination_family(to) == AF_INET) {
		ret->in = (struct sockaddr_in){ AF_INET,
						htons(to->port),
						{ to->address.s6_addr32[3] } };
		return sizeof(ret->in);
	}
	ret->in6 = (struct sockaddr_in6){ AF_INET6, htons(to->port), .sin6_addr = to->address };
	return sizeof(ret->in6);
}

/* With a `rule`, as denied. */
static int record(const struct destination *to, const char *host, const char *rule,
		  const char *detail)
{
	char address[INET6_ADDRSTRLEN];
	int result = audit_record(&(struct audit_event){
		AUDIT_CONNECT, rule,
		.action = to->protocol == IPPROTO_TCP   ? "tcp"
			  : to->protocol == IPPROTO_UDP ? "udp"
							: "icmp",
		.host = host, .address = egress_address_text(&to->address, address),
		.detail = detail, .port = to->port });

	return rule ? -EACCES : result;
}

/* Linux would choose by the socket's own address, which is the guest's to set. */
static void make_definite(struct in6_addr *address)
{
	if (egress_is_unspecified(address))
		address->s6_addr32[3] = htonl(IN6_IS_ADDR_V4MAPPED(address) ? INADDR_LOOPBACK : 1);
}

static bool is_this_namespace(const struct in6_addr *address)
{
	struct route route;

	return egress_is_loopback(address) ||
	       (route_find(address, &route) == 0 && route.type == RTN_LOCAL);
}

static bool is_metadata(const struct destination *to)
{
	return network_decide(&(struct network_policy){ governance.config->allow_metadata }, to) !=
	       NETWORK_ALLOWED;
}

static struct egress_decision decide(const struct destination *to, const char *name)
{
	return egress_decide(&governance.rules,
			     &(struct egress_target){ name, &to->address, to->port });
}

/* An allowance beats a denial, and one for a name that the guest asked for beats the rest. */
static int merit(const struct egress_decision *decision, const struct name_entry *entry)
{
	return 1 + 4 * decision->allowed + 2 * entry->looked_up +
	       (decision->unnamed || decision->rule->text);
}

static struct egress_decision decide_by_names(const struct destination *to,
					      const struct name_entry **chosen)
{
	struct egress_decision best = decide(to, NULL);
	int best_merit = 4 * best.allowed;

	for (const struct name_entry *e = NULL; (e = names_next(&to->address, e));) {
		struct egress_decision decision = decide(to, e->name);

		bool relevant = e->looked_up || (!egress_is_loopback(&to->address) &&
						 (decision.allowed || decision.rule->text));

		if (relevant && merit(&decision, e) > best_merit) {
			best_merit = merit(&decision, e);
			best = decision;
			*chosen = e;
		}
	}
	return best;
}

bool way_is_web(const struct way *way)
{
	return way->to.port == HTTP_PORT || way->to.port == HTTPS_PORT;
}

static int deny(const struct way *way, const struct egress_decision *decision)
{
	if (governance.config->apart && egress_is_loopback(&way->to.address) &&
	    !(*way->name && (decision->unnamed || decision->rule->text)))
		return -ECONNREFUSED;
	if (decision->unnamed)
		return record(&way->to, NULL, rule_text(decision->rule),
			      "no rule names this loopback, link-local or multicast address");
	return record(&way->to, way->name, rule_text(decision->rule), NULL);
}

static int find_way_out(struct way *way)
{
	const struct name_entry *chosen = NULL;
	struct egress_decision decision = decide_by_names(&way->to, &chosen);
	char address[INET6_ADDRSTRLEN];

	if (chosen)
		memcpy(way->name, chosen->name, strlen(chosen->name) + 1);
	if (!decision.allowed)
		return deny(way, &decision);
	way->needs_name = decision.needs_name;
	if (way->needs_name && way->to.protocol == IPPROTO_UDP && way_is_web(way))
		return record(&way->to, way->name, "QUIC hides its server name from the rules",
			      NULL);
	way->screened =
		way->needs_name || governance.rules.denies_names ||
		names_next(&way->to.address, NULL) ||
		inspection_opens(egress_address_text(&way->to.address, address), way->to.port);
	return 0;
}

int way_find(struct destination to, struct way *ret)
{
	const struct broker_config *config = governance.config;
	bool has_ports = to.protocol == IPPROTO_TCP || to.protocol == IPPROTO_UDP;

	make_definite(&to.address);
	to.port = has_ports ? to.port : EGRESS_NO_PORT;

	struct way way = { WAY_OUT, to };

	if (to.port == DNS_PORT)
		way.kind = WAY_LOOKUP;
	else if (is_metadata(&to))
		return record(&to, NULL, "cloud metadata (--allow-metadata opens it)", NULL);
	else if (!config->apart && IN6_ARE_ADDR_EQUAL(&to.address, &docker_resolver))
		return record(&to, NULL, "the engine's resolver is the broker's alone", NULL);
	else if (!config->host_network && is_this_namespace(&to.address))
		way.kind = WAY_LOCAL;
	else
		TRY(find_way_out(&way));
	*ret = way;
	return 0;
}

int way_take(const struct way *way)
{
	if (way->kind != WAY_OUT)
		return 0;
	return record(&way->to, way->name,
		      bucket_take(&governance.connections, 1)
			      ? NULL
			      : rule_text(&governance.connection_limit),
		      NULL);
}

/* A refusal is not on record, or strangers could fill the audit log and hold the guest up. */
int way_take_caller(const struct destination *from)
{
	if (governance.callers.size <= 0 ||
	    (!governance.config->apart && !governance.config->host_network &&
	     is_this_namespace(&from->address)) ||
	    bucket_take(&governance.callers, 1))
		return 0;
	log_warning_once("callers beyond egress.callers_per_minute are turned away");
	return -EACCES;
}

void way_refuse(const struct way *way, const char *why)
{
	IGNORE(record(&way->to, way->name, why, NULL));
}

bool way_leads_to(const struct way *way, const char *host)
{
	char name[EGRESS_NAME_SIZE];
	struct in6_addr address;

	if (egress_address_parse(host, &address) == 0)
		return IN6_ARE_ADDR_EQUAL(&address, &way->to.address);
	return egress_name_clean(host, strlen(host), name) == 0 &&
	       names_has(name, &way->to.address);
}

/* The rule against it, or NULL. */
static const char *object_to_name(const struct destination *to, const char *name)
{
	struct egress_decision decision = decide(to, name);

	if (!decision.allowed)
		return rule_text(decision.rule);
	if (decision.needs_name && !names_has(name, &to->address))
		return "the name was not looked up at this address";
	return NULL;
}

/* A program names the host as it was told it, which may be short of the domain that it is in. */
static bool is_short_for_allowed(const struct destination *to, const char *name)
{
	char full[EGRESS_NAME_SIZE];

	for (size_t i = 0; i < governance.config->search.count; i++) {
		if (name_in_domain(name, i, full) && names_has(full, &to->address) &&
		    !object_to_name(to, full) && !inspection_opens(full, to->port))
			return !strchr(name, '.') || strstr(full, ".svc.");
	}
	return false;
}

static const char *object_to_host(const struct destination *to, const char *host)
{
	char name[EGRESS_NAME_SIZE];
	struct in6_addr address;

	if (egress_name_clean(host, strlen(host), name) == 0)
		return is_short_for_allowed(to, name) ? NULL : object_to_name(to, name);
	if (*host && egress_address_parse(host, &address) < 0)
		return "the host's name is malformed";
	return object_to_name(to, NULL);
}

bool way_admits(const struct way *way, const char *host, uint16_t port, bool tls)
{
	struct destination named = { way->to.protocol, way->to.address, port };
	const char *rule = object_to_host(&way->to, host);

	if (!rule && way->needs_name && port != way->to.port && port != HTTP_PORT)
		rule = object_to_host(&named, host);
	if (rule)
		IGNORE(record(&way->to, host, rule,
			      !tls    ? "the Host of a request"
			      : *host ? "the TLS server name"
				      : "TLS without a server name"));
	return !rule;
}

int way_check_bind(struct destination own)
{
	uint16_t port = own.port;
	struct in6_addr resolver;

	own.port = 0;
	if (is_metadata(&own) || IN6_ARE_ADDR_EQUAL(&own.address, &docker_resolver))
		return -EACCES;
	FOR_EACH(text, governance.config->resolvers) {
		if (port == DNS_PORT && egress_address_parse(*text, &resolver) == 0 &&
		    !IN6_ARE_ADDR_EQUAL(&resolver, &docker_resolver) &&
		    is_this_namespace(&resolver))
			return -EACCES;
	}
	return 0;
}

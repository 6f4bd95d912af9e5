#include "gofer/broker/http/review.h"

#include <stdio.h>
#include <stdlib.h>

#include "gofer/audit/client.h"
#include "gofer/broker/http/rewrite.h"
#include "lib/error.h"

enum {
	METHOD_MAX = 32
};

/* One request. `substitutions` and `keys` are parallel. */
struct hearing {
	struct review *review;
	const struct http_request *request;
	struct arena arena;
	struct audit_event event;
	struct rewriting rewriting;
	const struct key **keys;
};

static void hearing_drop(struct hearing *h)
{
	arena_drop(&h->arena);
}

static int deny(struct hearing *h, const char *rule, int error)
{
	struct audit_event event = h->event;

	event.rule = rule;
	event.detail = arena_printf(&h->arena, "%s", error_message());
	audit_denial(&event);
	return error;
}

static int check_host(struct hearing *h)
{
	const struct inspected *c = &h->review->connection;
	const struct http_authority *to = &h->request->authority;

	if (c->tls && strcmp(to->host, h->review->host) != 0)
		return deny(h, "Host must be the server name",
			    error_set(-EACCES, "this connection is to %s", h->review->host));
	if (!c->tls && !c->admits(c->owner, to->host, (uint16_t)h->event.port))
		return error_set(-EACCES, "the rules do not allow %s on this connection", to->host);
	return 0;
}

/*
 * What goes through a tunnel could be neither recorded nor masked. And a server that is no proxy
 * may agree to one and go on reading requests, whose Host would then pass unread.
 */
static int check_tunnel(struct hearing *h)
{
	const struct review *r = h->review;

	if (!text_like(h->request->head.method, "CONNECT"))
		return 0;
	if (r->connection.tls || r->masks ||
	    hosts_include(&r->ring->inspected, h->event.host, (uint16_t)h->event.port))
		return deny(h, "no tunnel to an inspected host",
			    error_set(-EACCES, "CONNECT is refused for an inspected host"));
	if (r->connection.by_name)
		return deny(h, "no tunnel under a name rule",
			    error_set(-EACCES, "CONNECT needs a rule for the proxy's address"));
	return 0;
}

static struct audit_event use_of(const struct hearing *h, const struct key *key)
{
	return (struct audit_event){ AUDIT_SECRET, .secret = key->secret->env,
				     .host = h->event.host, .port = h->review->connection.port };
}

/* Whether the request would take this secret, if it were given. */
static bool asks_for(const struct hearing *h, const struct key *key)
{
	struct substitution trial = { text_of(key->placeholder), text_of("") };
	SCOPED(buffer) struct buffer ignored = { 0 };

	http_rewrite(&h->request->head, &(struct rewriting){ &trial, 1 }, &ignored);
	return trial.used;
}

/* Why a secret is kept from a request that names its host, or NULL. */
static const char *objection(const struct hearing *h, const struct key *key)
{
	const struct inspected *c = &h->review->connection;

	if (c->tls)
		return NULL;
	if (!key->secret->allow_plain_http)
		return "secrets.allow_plain_http";
	return c->leads_to(c->owner, h->event.host) ? NULL : "secrets.hosts";
}

static int offer(struct hearing *h, struct key *key)
{
	struct audit_event refusal = use_of(h, key);
	int result = keyring_refresh(h->review->ring, key);
	size_t count = h->rewriting.count;

	h->review->masks = true;
	refusal.rule = objection(h, key);
	if (!refusal.rule && result == 0) {
		h->keys[count] = key;
		h->rewriting.substitutions[count] =
			(struct substitution){ text_of(key->placeholder),
					       buffer_view(key->values) };
		h->rewriting.count++;
		return 0;
	}
	if (!asks_for(h, key))
		return 0;
	if (!refusal.rule)
		return deny(h, "secrets.file", result);
	audit_denial(&refusal);
	return 0;
}

static int offer_keys(struct hearing *h)
{
	struct keyring *ring = h->review->ring;

	h->keys = arena_array(&h->arena, ring->keys.count, sizeof(const struct key *));
	h->rewriting.substitutions =
		arena_array(&h->arena, ring->keys.count, sizeof(struct substitution));
	FOR_EACH(key, ring->keys) {
		if (hosts_include(&key->hosts, h->event.host, h->review->connection.port))
			TRY(offer(h, key));
	}
	h->rewriting.masked = h->review->masks;
	return 0;
}

static int record(const struct hearing *h)
{
	TRY(audit_record(&h->event));
	for (size_t i = 0; i < h->rewriting.count; i++) {
		struct audit_event use = use_of(h, h->keys[i]);

		TRY(h->rewriting.substitutions[i].used ? audit_record(&use) : 0);
	}
	return 0;
}

static const char *terminated(struct arena *a, struct reader text, size_t limit)
{
	return arena_text(a, (const char *)text.at, MIN(text.left, limit));
}

static int review_request(struct conversation *c, const struct http_request *request,
			  struct buffer *head, const struct mask_patterns **masks)
{
	struct review *r = CONTAINER_OF(c, struct review, conversation);
	SCOPED(hearing) struct hearing h = { r, request };

	h.event = (struct audit_event){
		AUDIT_HTTP,
		.action = terminated(&h.arena, request->head.method, METHOD_MAX),
		.path = terminated(&h.arena, request->head.target, AUDIT_MAX_TEXT),
		.host = request->authority.host,
		.port = request->proxied ? request->authority.port : r->connection.port,
	};
	TRY(check_host(&h));
	memcpy(r->host, request->authority.host, sizeof(r->host));
	TRY(offer_keys(&h));
	TRY(check_tunnel(&h));
	http_rewrite(&request->head, &h.rewriting, head);
	if (head->failed)
		return error_set(-EBADMSG, "its headers are too long with their secrets");
	if (record(&h) < 0)
		return error_set(-EACCES, "the audit log cannot be written");
	if (r->masks)
		*masks = &r->ring->masks;
	return 0;
}

void review_record_refusal(const struct review *r, const char *rule)
{
	char reason[ERROR_MESSAGE_MAX];

	(void)snprintf(reason, sizeof(reason), "%s", error_message());
	audit_denial(&(struct audit_event){ AUDIT_HTTP, rule, .host = r->host,
					    .port = r->connection.port, .detail = reason });
}

static void note_malformed(struct conversation *c, enum side from)
{
	error_prefix(-EBADMSG, "the %s is refused", from == SIDE_GUEST ? "request" : "reply");
	review_record_refusal(CONTAINER_OF(c, struct review, conversation),
			      "HTTP must be unambiguous");
}

void review_init(struct review *r, struct keyring *ring, const struct inspected *connection)
{
	static const struct conversation_ops ops = { review_request, note_malformed };

	*r = (struct review){ { &ops }, ring, *connection };
	(void)snprintf(r->host, sizeof(r->host), "%s", connection->name ?: "");
	r->connection.name = NULL;
}

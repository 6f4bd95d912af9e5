/*
 * The passage to a server. It holds the guest's first bytes back until it knows what they are: a
 * ClientHello, whose name must pass; HTTP, which goes to an inspection; or some other protocol.
 * The server is heard meanwhile, since in some protocols it speaks first.
 */
#include <stdlib.h>

#include "gofer/broker/http/inspection.h"
#include "gofer/egress/opening.h"
#include "gofer/egress/passage.h"

enum {
	HELD_MAX = 2 * HELLO_MAX
};

enum screen_state {
	SCREEN_HOLDING,
	SCREEN_WATCHING, /* bytes pass, but their first line could still turn out to be a request */
	SCREEN_OPEN,
};

struct screen {
	struct passage passage;
	struct way way;
	enum screen_state state;
	struct first_line line;
	struct backlog held, to[SIDE_COUNT];
	bool ended[SIDE_COUNT];        /* by whom it is sent */
	struct inspection *inspection; /* once there is one, everything is fed to it */
	char server_name[EGRESS_NAME_SIZE];
};

#define SCREEN_OF(p) CONTAINER_OF(p, struct screen, passage)

static void refuse(struct screen *s, const char *why)
{
	way_refuse(&s->way, why);
	s->passage.cut = true;
}

static void pass(struct screen *s, enum screen_state state)
{
	s->state = state;
	s->to[SIDE_SERVER] = s->held;
	s->held = (struct backlog){ 0 };
}

static bool admits(void *way, const char *host, uint16_t port)
{
	return way_admits(way, host ?: "", port, false);
}

static bool leads_to(void *way, const char *host)
{
	return way_leads_to(way, host);
}

static void inspect(struct screen *s, bool tls)
{
	struct reader held = backlog_view(&s->held);

	s->inspection = inspection_open(&(struct inspected){ .name = tls ? s->server_name : NULL,
							     s->way.to.port,
							     tls,
							     &s->way,
							     admits,
							     leads_to });
	s->passage.cut = !s->inspection;
	if (!s->inspection)
		return;
	inspection_feed(s->inspection, SIDE_GUEST, held.at, held.left);
	if (s->ended[SIDE_SERVER])
		inspection_feed(s->inspection, SIDE_SERVER, NULL, 0);
	backlog_clear(&s->held);
}

static void deny_hello(struct screen *s)
{
	static const uint8_t access_denied[] = { 21, 3, 3, 0, 2, 2, 49 };

	IGNORE(backlog_add(&s->to[SIDE_GUEST], reader_of(access_denied, sizeof(access_denied))));
	s->passage.cut = true;
}

static void take_hello(struct screen *s)
{
	if (!way_admits(&s->way, s->server_name, s->way.to.port, true)) {
		deny_hello(s);
		return;
	}
	if (!*s->server_name)
		egress_address_text(&s->way.to.address, s->server_name);
	if (inspection_opens(s->server_name, s->way.to.port))
		inspect(s, true);
	else
		pass(s, SCREEN_OPEN);
}

/* Where the address is allowed and no name is denied, there is nothing for a name to get round. */
static void take_unreadable(struct screen *s, const char *why)
{
	if (s->way.needs_name || governance.rules.denies_names)
		refuse(s, why);
	else
		s->state = SCREEN_OPEN;
}

static void judge_tls(struct screen *s, struct reader held)
{
	int result = hello_server_name(held, s->server_name);

	if (result == 0)
		take_hello(s);
	else if (result != -EAGAIN || held.left > HELD_MAX)
		take_unreadable(s, "the TLS ClientHello is malformed");
	if (s->state == SCREEN_OPEN && s->held.bytes)
		pass(s, SCREEN_OPEN);
}

static void judge_text(struct screen *s, struct reader held)
{
	s->line = (struct first_line){ 0 };

	enum line_kind kind = first_line_feed(&s->line, held);

	if (kind == LINE_HTTP || (s->way.needs_name && way_is_web(&s->way)))
		inspect(s, false);
	else if (kind == LINE_OTHER)
		pass(s, SCREEN_OPEN);
	else if (!opening_promises_http(held) || held.left > HELD_MAX || s->ended[SIDE_GUEST])
		pass(s, SCREEN_WATCHING);
}

static void hold(struct screen *s, struct reader fresh)
{
	s->passage.cut = backlog_add(&s->held, fresh) < 0;

	struct reader held = backlog_view(&s->held);

	if (s->passage.cut)
		return;
	if (opening_is_tls(held))
		judge_tls(s, held);
	else
		judge_text(s, held);
}

static void watch(struct screen *s, struct reader fresh)
{
	enum line_kind kind = first_line_feed(&s->line, fresh);

	if (kind == LINE_HTTP)
		take_unreadable(s, "an HTTP request has hidden its start");
	else if (kind == LINE_OTHER)
		s->state = SCREEN_OPEN;
}

static void screen_feed(struct passage *p, enum side from, struct reader bytes)
{
	struct screen *s = SCREEN_OF(p);

	s->ended[from] = !bytes.left;
	if (s->inspection) {
		inspection_feed(s->inspection, from, bytes.at, bytes.left);
	} else if (from == SIDE_GUEST && s->state == SCREEN_HOLDING &&
		   (bytes.left || s->held.bytes)) {
		hold(s, bytes);
	} else {
		if (from == SIDE_GUEST && s->state == SCREEN_WATCHING)
			watch(s, bytes);
		p->cut = p->cut || backlog_add(&s->to[side_opposite(from)], bytes) < 0;
	}
}

static bool screen_wants(const struct passage *p, enum side from)
{
	const struct screen *s = SCREEN_OF(p);

	return s->inspection ? inspection_wants(s->inspection, from)
			     : !s->to[side_opposite(from)].bytes;
}

static struct reader screen_pending(const struct passage *p, enum side to)
{
	const struct screen *s = SCREEN_OF(p);

	return s->to[to].bytes || !s->inspection ? backlog_view(&s->to[to])
						 : inspection_pending(s->inspection, to);
}

static void screen_sent(struct passage *p, enum side to, size_t len)
{
	struct screen *s = SCREEN_OF(p);

	if (s->to[to].bytes)
		backlog_remove(&s->to[to], len);
	else
		inspection_sent(s->inspection, to, len);
}

static bool screen_ended(const struct passage *p, enum side to)
{
	const struct screen *s = SCREEN_OF(p);

	return s->inspection ? inspection_ended(s->inspection, to) : s->ended[side_opposite(to)];
}

static void screen_close(struct passage *p)
{
	struct screen *s = SCREEN_OF(p);

	if (s->inspection)
		inspection_close(s->inspection);
	backlog_clear(&s->held);
	backlog_clear(&s->to[SIDE_GUEST]);
	backlog_clear(&s->to[SIDE_SERVER]);
	free(s);
}

struct passage *screen_open(const struct way *way)
{
	static const struct passage_ops ops = { screen_wants, screen_feed,  screen_pending,
						screen_sent,  screen_ended, screen_close };
	struct screen *s = malloc(sizeof(*s));

	if (!s)
		return NULL;
	*s = (struct screen){ { &ops }, *way, way->screened ? SCREEN_HOLDING : SCREEN_OPEN };
	return &s->passage;
}

/*
 * The passage to a server. It holds the guest's first bytes back until it knows what they are: a
 * ClientHello, whose name must pass; HTTP, which goes to an inspection; or some other protocol.
 * The server is heard meanwhile, since in some protocols it speaks first. It may also ask for
 * a second ClientHello, so what follows the first waits for its answer.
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
	SCREEN_GREETED,  /* a hello has passed, and the server has not answered */
	SCREEN_RETRYING, /* it has asked for another */
	SCREEN_OPEN,
};

struct screen {
	struct passage passage;
	struct way way;
	enum screen_state state;
	struct first_line line;
	struct backlog held, to[SIDE_COUNT];
	struct backlog answer;         /* a copy of how the server's answer to a hello starts */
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

static void release(struct screen *s, size_t len)
{
	s->passage.cut |=
		backlog_add(&s->to[SIDE_SERVER], reader_of(backlog_view(&s->held).at, len)) < 0;
	backlog_remove(&s->held, len);
}

static void pass(struct screen *s, enum screen_state state)
{
	s->state = state;
	release(s, backlog_view(&s->held).left);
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
							     s->way.needs_name,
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

static void take_first_hello(struct screen *s, const char name[EGRESS_NAME_SIZE], size_t len)
{
	memcpy(s->server_name, name, sizeof(s->server_name));
	if (inspection_opens(name, s->way.to.port)) {
		inspect(s, true);
		return;
	}
	s->state = SCREEN_GREETED;
	release(s, len);
}

static void take_hello(struct screen *s, char name[EGRESS_NAME_SIZE], size_t len)
{
	if (!way_admits(&s->way, name, s->way.to.port, true)) {
		deny_hello(s);
		return;
	}
	if (!*name)
		egress_address_text(&s->way.to.address, name);
	if (s->state == SCREEN_HOLDING)
		take_first_hello(s, name, len);
	else if (strcmp(name, s->server_name) != 0)
		refuse(s, "a second TLS ClientHello names another server");
	else
		pass(s, SCREEN_OPEN);
}

/* Where the address is allowed and no name is denied, there is nothing for a name to get round. */
static void take_unreadable(struct screen *s, const char *why)
{
	if (s->way.needs_name || governance.rules.denies_names)
		refuse(s, why);
	else
		pass(s, SCREEN_OPEN);
}

static void judge_tls(struct screen *s)
{
	char name[EGRESS_NAME_SIZE];

	if (s->state == SCREEN_RETRYING)
		release(s, hello_prelude(backlog_view(&s->held)));

	struct reader held = backlog_view(&s->held);
	bool awaited = s->state == SCREEN_RETRYING && !hello_comes_next(held);
	int len = awaited ? -EAGAIN : hello_server_name(held, name);

	if (len > 0)
		take_hello(s, name, (size_t)len);
	else if (len != -EAGAIN || held.left > HELD_MAX || (held.left && s->ended[SIDE_GUEST]))
		take_unreadable(s, "the TLS ClientHello is malformed");
}

static void hear_answer(struct screen *s, struct reader fresh)
{
	s->passage.cut |=
		backlog_add(&s->answer,
			    reader_of(fresh.at, MIN(fresh.left, (size_t)ANSWER_START_SIZE))) < 0;

	int again = hello_is_asked_again(backlog_view(&s->answer));

	if (again == -EAGAIN && fresh.left)
		return;
	backlog_clear(&s->answer);
	if (!again) {
		pass(s, SCREEN_OPEN);
		return;
	}
	s->state = SCREEN_RETRYING;
	judge_tls(s);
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

	if (s->passage.cut || s->state == SCREEN_GREETED)
		return;
	if (s->state == SCREEN_RETRYING || opening_is_tls(held))
		judge_tls(s);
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

static bool is_holding(const struct screen *s)
{
	return s->state != SCREEN_OPEN && s->state != SCREEN_WATCHING;
}

static void screen_feed(struct passage *p, enum side from, struct reader bytes)
{
	struct screen *s = SCREEN_OF(p);

	s->ended[from] = !bytes.left;
	if (s->inspection) {
		inspection_feed(s->inspection, from, bytes.at, bytes.left);
	} else if (from == SIDE_GUEST && is_holding(s) && (bytes.left || s->held.bytes)) {
		hold(s, bytes);
	} else {
		if (from == SIDE_GUEST && s->state == SCREEN_WATCHING)
			watch(s, bytes);
		if (from == SIDE_SERVER && s->state == SCREEN_GREETED)
			hear_answer(s, bytes);
		p->cut = p->cut || backlog_add(&s->to[side_opposite(from)], bytes) < 0;
	}
}

static bool screen_wants(const struct passage *p, enum side from)
{
	const struct screen *s = SCREEN_OF(p);

	if (s->inspection)
		return inspection_wants(s->inspection, from);
	if (from == SIDE_GUEST && s->state == SCREEN_GREETED && s->held.bytes)
		return false;
	return !s->to[side_opposite(from)].bytes;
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
	backlog_clear(&s->answer);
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

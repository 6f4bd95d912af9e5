/*
 * An inspected connection. After a selector, the pieces of an input come from the guest and from
 * the server in turn. It is played twice: whole, and a few bytes at a time.
 */
#include "gofer/broker/http/review.h"
#include "gofer/broker/http/rewrite.h"
#include "test/fuzz/harness/governed.h"
#include "test/fuzz/harness/vault.h"

enum {
	UNDER_TLS = 1, /* to the secret's host; in the clear, a request may name any */
	STEP_SHIFT = 1,
};

/* What each side has been given, without the framing that depends on how it came. */
struct outcome {
	struct buffer from[SIDE_COUNT];
	LIST_OF(struct http_head) requests;
	bool raced; /* the server spoke while a request was held back */
};

static struct keyring ring;

static bool admits(void *owner, const char *host, uint16_t port)
{
	return !strcmp(host, "a.test") || !strcmp(host, "b.test");
}

static bool leads_to(void *owner, const char *host)
{
	return true;
}

static void outcome_drop(struct outcome *o)
{
	buffer_drop(&o->from[SIDE_GUEST]);
	buffer_drop(&o->from[SIDE_SERVER]);
}

/* Returns whether the body was all there. */
static bool unframe_body(struct reader *in, const struct http_head *head, struct buffer *out)
{
	struct http_body body = { 0 };
	struct reader piece;
	int kind;

	CHECK(http_framing_of(head, &body.framing) == 0);
	while ((kind = http_body_next(&body, in, &piece)) == HTTP_DATA)
		buffer_add(out, piece);
	CHECK(kind == HTTP_END || kind == -EAGAIN);
	buffer_add(out, kind == HTTP_END ? piece : text_of(""));
	return kind == HTTP_END;
}

static bool take_head(struct reader *in, struct reader *lines, struct buffer *out)
{
	if (http_take_lines(in, &(size_t){ 0 }, lines) < 0)
		return false;
	buffer_add(out, *lines);
	return true;
}

static bool may_switch(const struct http_head *request)
{
	return text_like(request->method, "CONNECT") || http_asks_for_websocket(request);
}

/* All that is passed on is unambiguous, and for a host that is allowed. */
static void read_requests(struct reader in, bool guest_knows, struct outcome *o)
{
	struct buffer *out = &o->from[SIDE_GUEST];
	struct http_authority to;
	struct http_head head;
	struct reader lines;

	while (take_head(&in, &lines, out)) {
		CHECK(http_parse_request(lines, &head) == 0);
		CHECK(http_authority_of(&head, &to, &(bool){ 0 }) == 0 && admits(NULL, to.host, 0));
		CHECK(guest_knows || !contains(lines, SECRET) || !strcmp(to.host, "a.test"));
		ARENA_APPEND(&scratch, o->requests, head);
		if (may_switch(&head) || !unframe_body(&in, &head, out))
			return;
	}
}

static uint64_t take_frame_length(struct reader *in)
{
	uint8_t code = take_byte(in);
	uint64_t length = code < 126 ? code : 0;

	for (int count = code == 126 ? 2 : code == 127 ? 8 : 0; count; count--)
		length = length << 8 | take_byte(in);
	return length;
}

/* The data of all frames but the control frames, with a line's end after each message. */
static void read_frames(struct reader in, struct buffer *out)
{
	while (in.left) {
		uint8_t flags = take_byte(&in);
		struct reader payload = text_take(&in, take_frame_length(&in));

		if (flags & 0x08)
			continue;
		buffer_add(out, payload);
		buffer_add_text(out, flags & 0x80 ? "\n" : "");
	}
}

static void read_replies(struct reader in, struct outcome *o)
{
	struct buffer *out = &o->from[SIDE_SERVER];
	struct http_head head;
	struct reader lines;

	/* A masked head need not be well formed any more. */
	for (size_t i = 0; i < o->requests.count && take_head(&in, &lines, out) &&
			   http_parse_reply(lines, &head) == 0;) {
		if (head.status == 101)
			return read_frames(in, out);
		if (head.status < 200)
			continue;
		const struct http_head *request = &o->requests.at[i++];

		if (text_like(request->method, "CONNECT"))
			return;
		if (!text_is(request->method, "HEAD") && head.status != 204 && head.status != 304 &&
		    !unframe_body(&in, &head, out))
			return;
	}
}

static void feed(struct conversation *c, enum side from, struct reader bytes, size_t step)
{
	while (bytes.left && !c->from[from].out_ended) {
		buffer_add(&c->from[from].in, text_take(&bytes, step));
		conversation_advance(c);
	}
}

static void play(struct reader input, bool tls, size_t step, struct outcome *ret)
{
	struct review r;
	struct conversation *c = &r.conversation;
	bool guest_knows = false;

	review_init(&r, &ring,
		    &(struct inspected){ "a.test", 80, tls, .admits = admits, leads_to });
	while (input.left) {
		struct reader request = take_piece(&input);

		guest_knows |= contains(request, "s") && contains(request, "9");
		feed(c, SIDE_GUEST, request, step);
		ret->raced |= buffer_length(&c->from[SIDE_GUEST].in) &&
			      (c->from[SIDE_GUEST].place == FLOW_AWAITS_SWITCH ||
			       c->queued == CONVERSATION_PIPELINE_MAX);
		feed(c, SIDE_SERVER, take_piece(&input), step);
	}
	c->from[SIDE_GUEST].in_ended = c->from[SIDE_SERVER].in_ended = true;
	conversation_advance(c);
	CHECK(c->from[SIDE_GUEST].out_ended && c->from[SIDE_SERVER].out_ended);
	read_requests(buffer_view(&c->from[SIDE_GUEST].out), guest_knows, ret);
	read_replies(buffer_view(&c->from[SIDE_SERVER].out), ret);
	conversation_drop(c);
}

void fuzz_one(struct reader input)
{
	SCOPED(outcome) struct outcome whole = { 0 };
	SCOPED(outcome) struct outcome split = { 0 };
	uint8_t selector = take_byte(&input);

	play(input, selector & UNDER_TLS, SIZE_MAX, &whole);
	play(input, selector & UNDER_TLS, 1 + (selector >> STEP_SHIFT), &split);
	if (selector & UNDER_TLS)
		CHECK(!contains(buffer_view(&split.from[SIDE_SERVER]), SECRET));
	for (size_t side = 0; side < SIDE_COUNT && !whole.raced; side++)
		CHECK(same_bytes(buffer_view(&whole.from[side]), buffer_view(&split.from[side])));
}

void fuzz_set_up(void)
{
	static struct json_pair placeholder = { "KEY", "PLACEHOLDER" };
	struct broker_config *config = governed_by(
		"{\"version\":1,\"egress\":{\"allow\":[\"*.test\"]},\"secrets\":[{\"env\":\"KEY\","
		"\"file\":\"/k\",\"hosts\":[\"a.test\"],\"allow_plain_http\":true}]}");

	config->inspection.placeholders = (json_map){ &placeholder, 1 };
	CHECK(keyring_open(&lasting, &config->policies, &config->inspection, &ring) == 0);
}

#define HOST " HTTP/1.1\r\nHost: a.test\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define UPGRADE "Upgrade: websocket\r\n\r\n"

void fuzz_write_seeds(void)
{
	SEED("\1GET /" HOST "X: PLACEHOLDER\r\n\r\n" NEXT OK "X: " SECRET
	     "\r\nContent-Length: 13\r\n\r\n" SECRET);
	SEED("\3POST /" HOST CHUNKED "2;a=b\r\nhi\r\n0\r\nA: b\r\n\r\n" NEXT
	     "HTTP/1.1 100 Go\r\n\r\n" OK CHUNKED "4\r\nsk-0\r\n9\r\n123456789\r\n0\r\n\r\n");
	SEED("\1GET /" HOST UPGRADE NEXT "HTTP/1.1 101 S\r\n" UPGRADE
	     "\x01\x04sk-0\x89\x01p\x80\x7e\0\011123456789");
	SEED("\0HEAD /" HOST "Authorization: Basic bWU6UExBQ0VIT0xERVI=\r\n\r\n"
	     "GET http://b.test:80/ HTTP/1.0\r\nHost: b.test:80\r\nX: PLACEHOLDER\r\n\r\n" NEXT OK
	     "Content-Length: 1\r\n\r\n" OK "\r\n" SECRET);
	SEED("\0CONNECT b.test:1 HTTP/1.1\r\nHost: b.test:1\r\n\r\n" NEXT OK "\r\nx" NEXT "y");
}

/* The broker's reading of HTTP. Each conversation is fed in pieces of every size. */
#include "gofer/broker/http/conversation.h"

#include <stdio.h>

#include "gofer/broker/http/base64.h"
#include "gofer/broker/http/rewrite.h"
#include "lib/error.h"
#include "test/unit/harness.h"

#define SECRET "sk-0123456789"
#define STARS "*************"
#define GET "GET / HTTP/1.1\r\nHost: a.test\r\n"
#define POST "POST / HTTP/1.1\r\nHost: a.test\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define IDENTITY "Accept-Encoding: identity\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define EMPTY OK "Content-Length: 0\r\n\r\n"
#define UPGRADE "Upgrade: websocket\r\n\r\n"
#define SWITCHING "HTTP/1.1 101 Switching\r\n" UPGRADE

#define EACH_PIECE_SIZE for (piece = 1; begin(), piece < 200; piece += 1 + piece / 8)

static struct conversation talk;
static struct mask_patterns masks;
static size_t piece = SIZE_MAX;

/* a.test is the secret's host, b.test is merely allowed, and any other is denied. */
static int review(struct conversation *c, const struct http_request *request, struct buffer *head,
		  const struct mask_patterns **ret)
{
	struct substitution key = { text_of("PLACEHOLDER"), text_of(SECRET) };
	bool named = !strcmp(request->authority.host, "a.test");

	if (!named && strcmp(request->authority.host, "b.test") != 0)
		return error_set(-EACCES, "denied");
	http_rewrite(&request->head, &(struct rewriting){ &key, named, named }, head);
	if (named)
		*ret = &masks;
	return 0;
}

static void ignore(struct conversation *c, enum side from)
{
}

static void begin(void)
{
	static const struct conversation_ops ops = { review, ignore };

	conversation_drop(&talk);
	talk = (struct conversation){ &ops };
	mask_forget(&masks);
	mask_learn(&masks, text_of(SECRET));
}

static void send_bytes(enum side from, struct reader bytes)
{
	while (bytes.left) {
		buffer_add(&talk.from[from].in, text_take(&bytes, piece));
		conversation_advance(&talk);
	}
}

#define guest(text) send_bytes(SIDE_GUEST, text_of(text))
#define server(text) send_bytes(SIDE_SERVER, text_of(text))

static void hang_up(enum side from)
{
	talk.from[from].in_ended = true;
	conversation_advance(&talk);
}

/* Takes what has been passed on from a side. */
static const char *passed(enum side from)
{
	static char text[4096];
	struct reader out = buffer_view(&talk.from[from].out);

	snprintf(text, sizeof(text), "%.*s", (int)out.left, out.at);
	buffer_consume(&talk.from[from].out, out.left);
	return text;
}

/* The same for chunks: their data, and after the last one a bar and the trailers. */
static const char *passed_chunks(enum side from)
{
	static char text[4096];
	struct http_body body = { { HTTP_CHUNKED } };
	struct reader in = text_of(passed(from)), part;
	size_t len = 0;

	*text = '\0';
	for (int kind = HTTP_DATA;
	     kind == HTTP_DATA && (kind = http_body_next(&body, &in, &part)) >= 0;)
		len += sprintf(text + len, "%s%.*s", kind == HTTP_END ? "|" : "", (int)part.left,
			       part.at);
	ck_assert_int_eq(in.left, 0);
	return text;
}

static void check_refusal(const char *status, const char *cause)
{
	const char *reply = passed(SIDE_SERVER);

	ck_assert_msg(!strncmp(reply + strlen("HTTP/1.1 "), status, 3), "%s gave %s", cause, reply);
	ck_assert(talk.from[SIDE_SERVER].out_ended && talk.from[SIDE_GUEST].out_ended);
}

static void start_reply(const char *head)
{
	guest(GET "\r\n");
	server(head);
	ck_assert_str_eq(passed(SIDE_SERVER), head);
}

TEST(a_secret_goes_into_headers_and_nowhere_else)
{
	EACH_PIECE_SIZE
	{
		guest("POST /PLACEHOLDER HTTP/1.1\r\nHost: A.Test.:8\r\nX:PLACEHOLDER,PLACEHOLDER "
		      "\r\n"
		      "Range: bytes=0-1\r\nAccept-Encoding: gzip\r\nContent-Length: 11\r\n\r\n"
		      "PLACEHOLDER");
		ck_assert_str_eq(passed(SIDE_GUEST),
				 "POST /PLACEHOLDER HTTP/1.1\r\nHost: A.Test.:8\r\nX: " SECRET
				 "," SECRET "\r\nContent-Length: 11\r\n" IDENTITY
				 "\r\nPLACEHOLDER");
	}
}

TEST(a_secret_goes_into_basic_authorization)
{
	begin();
	guest(GET "Authorization: basic bWU6UExBQ0VIT0xERVI=\r\n\r\n");
	ck_assert_str_eq(passed(SIDE_GUEST),
			 GET "Authorization: Basic bWU6c2stMDEyMzQ1Njc4OQ==\r\n" IDENTITY "\r\n");
}

TEST(a_request_to_another_host_is_unchanged)
{
	const char *request =
		"GET / HTTP/1.1\r\nHost: b.test\r\nX: PLACEHOLDER\r\nRange: bytes=1-\r\n"
		"Accept-Encoding: gzip\r\n\r\n";

	begin();
	guest(request);
	ck_assert_str_eq(passed(SIDE_GUEST), request);
}

TEST(an_ambiguous_request_never_reaches_the_server)
{
	static const char *const requests[] = {
		POST "Content-Length: 1\r\n" CHUNKED,
		POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n",
		POST "Content-Length: 1, 1\r\n\r\n",
		POST "Content-Length: +1\r\n\r\n",
		POST "Content-Length: 0x1\r\n\r\n",
		POST "Content-Length:\r\n\r\n",
		POST "Content-Length: 18446744073709551617\r\n\r\n",
		POST "Content-Length : 1\r\n\r\n",
		POST "Transfer-Encoding: gzip, chunked\r\n\r\n",
		POST "Transfer-Encoding: identity\r\n\r\n",
		POST "Transfer-Encoding: chunked\r\n" CHUNKED,
		POST "Transfer-Encoding:\vchunked\r\n\r\n",
		POST "Connection: close, Content-Length\r\n\r\n",
		"POST / HTTP/1.0\r\nHost: a.test\r\n" CHUNKED,
		GET "X: 1\r\n Host: c.test\r\n\r\n",
		GET "X: 1\nHost: c.test\r\n\r\n",
		GET "X: 1\rHost: c.test\r\n\r\n",
		GET "No colon\r\n\r\n",
		GET "Host: c.test\r\n\r\n",
		GET "Content-Length: 1\r\n" UPGRADE,
		"GET / HTTP/1.1\r\n\r\n",
		"GET / HTTP/1.0\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test@c.test\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test, c.test\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test:65536\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test..\r\n\r\n",
		"GET http://c.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET http://a.test@c.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET http://a.test\\@c.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET ftp://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET @c.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"CONNECT c.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET  / HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET /\r\n\r\n",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		EACH_PIECE_SIZE
		{
			guest(requests[i]);
			ck_assert_str_eq(passed(SIDE_GUEST), "");
			check_refusal("400", requests[i]);
		}
	}
}

TEST(a_head_has_a_limit)
{
	begin();
	guest(GET);
	for (size_t sent = 0; sent < HTTP_HEAD_MAX; sent += strlen("X: 1\r\n"))
		guest("X: 1\r\n");
	check_refusal("400", "a long head");
}

TEST(an_ambiguous_chunk_cuts_the_request_short)
{
	static const char *const chunks[] = {
		"1\nx\r\n",
		"1\r\nxy\r\n",
		"-1\r\n",
		"0x1\r\n",
		"1 2\r\n",
		"1;a\rb\r\n",
		"\r\n0\r\n\r\n",
		"10000000000000001\r\n",
		"0\r\nHost: c.test\r\n\r\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(chunks); i++) {
		begin();
		guest(POST CHUNKED);
		passed(SIDE_GUEST);
		guest(chunks[i]);
		ck_assert_ptr_null(strchr(passed_chunks(SIDE_GUEST), '|'));
		check_refusal("400", chunks[i]);
	}
}

TEST(chunks_are_made_anew)
{
	EACH_PIECE_SIZE
	{
		guest(POST CHUNKED);
		passed(SIDE_GUEST);
		guest("00A;x=\"y\"\r\n0123456789\r\n1\r\n!\r\n0\r\nSum: 1\r\n\r\n");
		ck_assert_str_eq(passed_chunks(SIDE_GUEST), "0123456789!|Sum: 1\r\n\r\n");
	}
}

TEST(each_pipelined_request_is_judged_and_answered_in_turn)
{
	EACH_PIECE_SIZE
	{
		guest("HEAD / HTTP/1.1\r\nHost: a.test\r\n\r\n\r\n" GET "\r\n"
		      "GET http://c.test/ HTTP/1.1\r\nHost: c.test\r\n\r\n" GET "\r\n");
		ck_assert_str_eq(passed(SIDE_GUEST), "HEAD / HTTP/1.1\r\nHost: a.test\r\n" IDENTITY
						     "\r\n" GET IDENTITY "\r\n");
		server(OK "Content-Length: 99\r\n\r\n" OK "Content-Length: 2\r\n\r\na");
		ck_assert_str_eq(passed(SIDE_SERVER),
				 OK "Content-Length: 99\r\n\r\n" OK "Content-Length: 2\r\n\r\n");
		server("b");
		ck_assert_ptr_nonnull(strstr(passed(SIDE_SERVER), "abHTTP/1.1 403 Forbidden\r\n"));
	}
}

TEST(a_long_pipeline_waits_for_replies)
{
	begin();
	for (int i = 0; i <= CONVERSATION_PIPELINE_MAX; i++)
		guest(GET "\r\n");
	hang_up(SIDE_GUEST);
	passed(SIDE_GUEST);
	ck_assert(!talk.from[SIDE_GUEST].out_ended);
	server(EMPTY);
	ck_assert_str_eq(passed(SIDE_GUEST), GET IDENTITY "\r\n");
	ck_assert(talk.from[SIDE_GUEST].out_ended);
}

TEST(an_interim_reply_is_passed_on)
{
	begin();
	guest(POST "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n");
	passed(SIDE_GUEST);
	server("HTTP/1.1 100 Continue\r\n\r\n");
	ck_assert_str_eq(passed(SIDE_SERVER), "HTTP/1.1 100 Continue\r\n\r\n");
	guest("x");
	server(EMPTY);
	ck_assert_str_eq(passed(SIDE_GUEST), "x");
	ck_assert_str_eq(passed(SIDE_SERVER), EMPTY);
}

TEST(a_secret_is_masked_in_every_part_of_a_reply)
{
	EACH_PIECE_SIZE
	{
		guest(GET "\r\n" GET "\r\n" GET "\r\n");
		server("HTTP/1.1 401 " SECRET "\r\nX: " SECRET
		       "\r\nContent-Length: 27\r\n\r\n" SECRET "s" SECRET OK CHUNKED);
		ck_assert_str_eq(passed(SIDE_SERVER),
				 "HTTP/1.1 401 " STARS "\r\nX: " STARS
				 "\r\nContent-Length: 27\r\n\r\n" STARS "s" STARS OK CHUNKED);
		server("4\r\n<sk-\r\n1;" SECRET "\r\n0\r\nA\r\n123456789>\r\n0\r\nX: " SECRET
		       "\r\n\r\n");
		ck_assert_str_eq(passed_chunks(SIDE_SERVER), "<" STARS ">|X: " STARS "\r\n\r\n");
		server(OK "\r\n" SECRET " sk-01");
		hang_up(SIDE_SERVER);
		ck_assert_str_eq(passed(SIDE_SERVER), OK "\r\n" STARS " sk-01");
	}
}

TEST(a_reply_with_no_length_does_not_carry_a_later_one_past_the_mask)
{
	begin();
	guest("GET / HTTP/1.1\r\nHost: b.test\r\n\r\n");
	server(OK "\r\n");
	guest(GET "X: PLACEHOLDER\r\n\r\n");
	server(SECRET "\n");
	ck_assert_str_eq(passed(SIDE_SERVER), OK "\r\n" STARS "\n");
}

TEST(a_reply_that_is_cut_short_gives_no_part_of_a_secret)
{
	begin();
	start_reply(OK "Content-Length: 99\r\n\r\n");
	server("key: sk-01234");
	hang_up(SIDE_SERVER);
	ck_assert_str_eq(passed(SIDE_SERVER), "key: ");
	ck_assert(talk.from[SIDE_SERVER].cut);
}

TEST(an_event_is_not_held_back)
{
	EACH_PIECE_SIZE
	{
		start_reply(OK CHUNKED);
		server("b\r\ndata: sk-\n\n\r\n");
		ck_assert_str_eq(passed_chunks(SIDE_SERVER), "data: sk-\n\n");
	}
}

TEST(what_is_held_back_does_not_tell_whether_a_guess_is_right)
{
	static const char *const guesses[] = { "> sk-012", "> sk-019", "> zzzzzz" };

	for (size_t i = 0; i < ARRAY_SIZE(guesses); i++) {
		begin();
		start_reply(OK "\r\n");
		server(guesses[i]);
		ck_assert_str_eq(passed(SIDE_SERVER), "> ");
	}
}

TEST(a_secret_that_begins_with_another_is_masked_whole)
{
	EACH_PIECE_SIZE
	{
		mask_learn(&masks, text_of(SECRET " and/\"more"));
		start_reply(OK "\r\n");
		server(SECRET " and/\"more, " SECRET " and\\/\\\"more\n");
		ck_assert_str_eq(passed(SIDE_SERVER), STARS "**********, " STARS "************\n");
	}
}

TEST(base64_is_masked_at_each_alignment)
{
	begin();
	for (const char *user = "abc"; *user; user++) {
		SCOPED(buffer) struct buffer encoded = { 0 };
		SCOPED(buffer) struct buffer masked = { 0 };
		char pair[64];
		size_t stars = 0;

		snprintf(pair, sizeof(pair), "%s:" SECRET, user);
		base64_encode(text_of(pair), &encoded);
		mask_whole(&masks, buffer_view(&encoded), &masked);
		for (size_t i = 0; i < masked.end; i++)
			stars += masked.bytes[i] == '*';
		ck_assert_int_ge(stars, strlen(SECRET) * 8 / 6 - 1);
	}
}

TEST(a_reply_that_is_ambiguous_or_cannot_be_masked_is_refused)
{
	static const char *const replies[] = {
		OK "Content-Encoding: gzip\r\n\r\n",
		OK "Content-Encoding: br\r\nContent-Encoding: identity\r\n\r\n",
		OK "Transfer-Encoding: gzip, chunked\r\n\r\n",
		OK "Content-Length: 1\r\n" CHUNKED,
		"HTTP/1.1 206 Partial\r\n\r\n",
		"HTTP/1.1 2000 OK\r\n\r\n",
		SWITCHING,
	};

	for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
		begin();
		guest(GET "\r\n");
		server(replies[i]);
		check_refusal("502", replies[i]);
	}
}

TEST(no_upgrade_but_a_websocket_is_asked_for)
{
	begin();
	guest(GET "Upgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n");
	ck_assert_str_eq(passed(SIDE_GUEST), GET IDENTITY "\r\n");
}

TEST(what_follows_a_declined_upgrade_is_judged)
{
	begin();
	guest(GET UPGRADE "GET / HTTP/1.1\r\nHost: c.test\r\n\r\n");
	passed(SIDE_GUEST);
	server(EMPTY);
	ck_assert_str_eq(passed(SIDE_GUEST), "");
	ck_assert_ptr_nonnull(strstr(passed(SIDE_SERVER), EMPTY "HTTP/1.1 403"));
}

TEST(a_tunnel_opens_once_the_proxy_agrees)
{
	begin();
	guest("CONNECT b.test:443 HTTP/1.1\r\nHost: b.test:443\r\n\r\n");
	passed(SIDE_GUEST);
	guest("hello");
	ck_assert_str_eq(passed(SIDE_GUEST), "");
	server(OK "\r\nhi");
	ck_assert_str_eq(passed(SIDE_GUEST), "hello");
	ck_assert_str_eq(passed(SIDE_SERVER), OK "\r\nhi");
}

TEST(a_secret_is_masked_across_websocket_frames)
{
	EACH_PIECE_SIZE
	{
		guest(GET "Sec-WebSocket-Extensions: permessage-deflate\r\n" UPGRADE);
		ck_assert_ptr_null(strstr(passed(SIDE_GUEST), "deflate"));
		server(SWITCHING "\x81\x0d" SECRET "\x81\x03sk-");
		ck_assert_str_eq(passed(SIDE_SERVER), SWITCHING "\x81\x0d" STARS "\x81\x03sk-");
		server("\x01\x05sk-01\x89\x0d" SECRET "\x80\x09"
		       "23456789!");
		struct reader out = buffer_view(&talk.from[SIDE_SERVER].out);
		static const char expected[] = "\x01\x00\x89\x0d" STARS "\x80\x0e" STARS "!";

		ck_assert_int_eq(out.left, sizeof(expected) - 1);
		ck_assert_mem_eq(out.at, expected, out.left);
		server("\xc1\x01x");
		ck_assert(talk.from[SIDE_SERVER].out_ended);
	}
}

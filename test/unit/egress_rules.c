/* Rules on destinations, and the parsers of DNS and of a connection's first bytes. */
#include "gofer/egress/dns.h"
#include "gofer/egress/opening.h"
#include "lib/error.h"
#include "test/unit/harness.h"

static struct arena arena;
static policy_stack stack;

static void push(const char *allow, const char *deny)
{
	struct policy policy = policy_empty("test");
	string_list allowed = arena_split(&arena, allow, ' '),
		    denied = arena_split(&arena, deny, ' ');

	FOR_EACH(text, allowed)
		policy_list_add(&arena, &policy.egress.allow, *text, "test");
	FOR_EACH(text, denied)
		policy_list_add(&arena, &policy.egress.deny, *text, "test");
	ARENA_APPEND(&arena, stack, policy);
}

static struct egress_decision decide(const char *name, const char *address, int port)
{
	struct egress_rules rules;
	struct in6_addr parsed;

	ck_assert_int_eq(egress_compile(&arena, &stack, &rules), 0);
	ck_assert(!address || egress_address_parse(address, &parsed) == 0);
	return egress_decide(&rules,
			     &(struct egress_target){ name, address ? &parsed : NULL, port });
}

#define ALLOWED(...) ck_assert(decide(__VA_ARGS__).allowed)
#define DENIED(...) ck_assert(!decide(__VA_ARGS__).allowed)

TEST(bad_rules_are_refused_and_quoted)
{
	string_list bad = arena_split(&arena,
				      "a..b . :443 a:0 a:65536 a: a:9-8 a:http *a.com a.*.com *. "
				      "*.10.0.0.1 10.1 0x7f000001 10.0.0.0/33 ::/129 [::1 [::1]x "
				      "[a.com] a.com/path https://a.com b\xc3\xbc.de 10.0.0.0/",
				      ' ');
	struct egress_rule rule;

	FOR_EACH(text, bad) {
		ck_assert_msg(egress_rule_parse(*text, &rule) == -EINVAL, "%s", *text);
		ck_assert_ptr_nonnull(strstr(error_message(), *text));
	}
	ck_assert_int_eq(egress_rule_parse("", &rule), -EINVAL);
}

TEST(names_match_whole_labels)
{
	push("API.Example.com.:443 *.example.org", "admin.example.org x.example.org:22");
	ALLOWED("api.example.com", "192.0.2.1", 443);
	DENIED("api.example.com", "192.0.2.1", 444);
	DENIED("x.api.example.com", NULL, EGRESS_ANY_PORT);
	DENIED(NULL, "192.0.2.1", 443);
	ck_assert_uint_eq(decide("a.b.example.org", NULL, 1).free_bytes, 3);
	DENIED("example.org", NULL, 1);
	DENIED("badexample.org", NULL, 1);
	ck_assert_str_eq(decide("admin.example.org", NULL, 1).rule->key, "egress.deny");
	ALLOWED("x.example.org", NULL, EGRESS_ANY_PORT);
	DENIED("x.example.org", NULL, 22);
	DENIED("api.example.com", "192.0.2.1", EGRESS_NO_PORT);
}

TEST(ranges_keep_to_their_family)
{
	push("192.0.2.7/25:1-2 [2001:db8::/32]:3 [2001:db8::]/32:4 2001:db8::/32:5 ::/0:6", "");
	ALLOWED(NULL, "192.0.2.127", 2);
	ALLOWED(NULL, "::ffff:192.0.2.1", 1);
	DENIED(NULL, "192.0.2.128", 2);
	for (int port = 3; port <= 6; port++) {
		ALLOWED(NULL, "2001:db8:ffff::1", port);
		DENIED(NULL, "192.0.2.1", port);
	}
}

TEST(a_denied_range_is_denied_in_every_form)
{
	const char *forms[] = { "10.1.2.3", "::ffff:10.1.2.3", "::10.1.2.3", "64:ff9b::10.1.2.3",
				"2002:a01:203::1" };

	push("* ::/0 0.0.0.0/0", "10.0.0.0/8");
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		DENIED("a.example", forms[i], 443);
	ALLOWED("a.example", "64:ff9b::192.0.2.1", 443);
}

TEST(the_hosts_own_addresses_must_be_named)
{
	const char *own[] = { "127.9.9.9",   "::1",     "0.0.0.0",   "::",
			      "169.254.1.1", "fe80::1", "239.1.1.1", "ffff::1" };

	push("a.example 0.0.0.0/0 ::/0 localhost:5432 169.254.0.0/16:1", "");
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		ck_assert(decide("a.example", own[i], 80).unnamed);
	ALLOWED(NULL, "127.0.0.1", 5432);
	ALLOWED("a.example", "169.254.1.1", 1);
}

TEST(both_policies_must_pass)
{
	push("*.example.org 192.0.2.0/24", "b.example.org");
	push("a.example.org:443 b.example.org c.example.net", "");
	ck_assert(decide("a.example.org", "192.0.2.1", 443).needs_name);
	DENIED("a.example.org", "192.0.2.1", 80);
	DENIED("b.example.org", "192.0.2.1", 443);
	DENIED("c.example.net", NULL, EGRESS_ANY_PORT);
	DENIED(NULL, "192.0.2.1", 443);
}

#define BYTES(text) reader_of(text, sizeof(text) - 1)
#define QUERY(name) BYTES("\0\7\1\0\0\1\0\0\0\0\0\0" name "\0\0\1\0\1")

TEST(a_query_names_one_host)
{
	struct reader whole = QUERY("\3ApI\2eX");
	struct dns_query query;

	ck_assert_int_eq(dns_parse_query(whole, &query), 0);
	ck_assert(query.is_host && !strcmp(query.name, "api.ex") && query.type == DNS_A);
	while (whole.left--)
		ck_assert_int_eq(dns_parse_query(whole, &query), -EBADMSG);
	ck_assert(dns_parse_query(QUERY("\6api.ex"), &query) == 0 && !query.is_host);
	ck_assert(dns_parse_query(QUERY("\3api\4ex\0x"), &query) == 0 && !query.is_host);
	ck_assert_int_eq(dns_parse_query(QUERY("\xc0\x0c"), &query), -EBADMSG);
}

TEST(an_answer_is_cut_to_what_fits)
{
	struct dns_query query = { .type = DNS_AAAA, .question_len = DNS_QUESTION_MAX };
	struct dns_answer answer = { .count = DNS_ADDRESSES_MAX };
	uint8_t message[DNS_ANSWER_MAX];

	ck_assert_uint_eq(dns_write_answer(&query, &answer, message), 12 + 259 + 8 * 28);
	ck_assert_int_eq(message[7], 8);
}

/* In records of `piece` bytes. */
static struct reader hello_with(struct reader extensions, size_t piece)
{
	static uint8_t records[2048];
	uint8_t hello[256] = { 1, 0, 0, 40 + extensions.left, [43] = extensions.left };
	struct writer w = writer_of(records, sizeof(records));

	memcpy(hello + 44, extensions.at, extensions.left);
	for (size_t at = 0, end = 44 + extensions.left; at < end; at += piece) {
		writer_bytes(&w, (uint8_t[]){ 22, 3, 1, 0, MIN(piece, end - at) }, 5);
		writer_bytes(&w, hello + at, MIN(piece, end - at));
	}
	return reader_of(records, writer_length(&w));
}

#define SERVER_NAME(four_bytes) "\0\0\0\11\0\7\0\0\4" four_bytes

TEST(a_hello_is_read_across_records)
{
	char name[EGRESS_NAME_SIZE];

	for (size_t piece = 1; piece < 70; piece++) {
		struct reader hello = hello_with(BYTES("\0\5\0\1x" SERVER_NAME("A.ex")), piece);

		ck_assert_int_eq(hello_server_name(hello, name), hello.left);
		ck_assert_str_eq(name, "a.ex");
		while (hello.left--)
			ck_assert_int_eq(hello_server_name(hello, name), -EAGAIN);
	}
	ck_assert(hello_server_name(hello_with(BYTES(""), 99), name) > 0 && !*name);
}

TEST(an_ambiguous_hello_is_refused)
{
	const struct reader bad[] = { BYTES(SERVER_NAME("a.ex") SERVER_NAME("b.ex")),
				      BYTES("\0\0\0\12\0\10\0\0\1a\0\0\1b"),
				      BYTES(SERVER_NAME("a\0ex")),
				      BYTES(SERVER_NAME("a.ex") "\0") };
	char name[EGRESS_NAME_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_int_eq(hello_server_name(hello_with(bad[i], 99), name), -EBADMSG);
	ck_assert_int_eq(hello_server_name(BYTES("\x15\3\1\0\2\1\0"), name), -EBADMSG);
}

TEST(whatever_a_server_might_take_for_tls_is_read)
{
	const struct reader tls[] = { BYTES("\x16\0\0\1\0\1"), BYTES("\x15\0\0\0\2\1"),
				      BYTES("\x16\0"), BYTES("\x80"), BYTES("\x80\x40\1\3") };

	for (size_t i = 0; i < ARRAY_SIZE(tls); i++)
		ck_assert(opening_is_tls(tls[i]));
	ck_assert(!opening_is_tls(BYTES("\x16\0\0\0\0\0")));
	ck_assert(!opening_is_tls(BYTES("\xff\xfd\1")));
}

TEST(only_whole_records_of_other_kinds_precede_a_second_hello)
{
	ck_assert_uint_eq(hello_prelude(BYTES("\x14\3\3\0\1\1\x17\3\3\0\0\x16\3\3\0\0")), 11);
	ck_assert_uint_eq(hello_prelude(BYTES("\x14\3\3\0\1\1\x17\3\3\0\2x")), 6);
	ck_assert_int_eq(hello_is_asked_again(BYTES("\x16\3\3")), -EAGAIN);
	ck_assert_int_eq(hello_is_asked_again(BYTES("\x15")), false);
}

#define KIND_OF(text) first_line_feed(&(struct first_line){ 0 }, BYTES(text))

TEST(a_request_line_is_told_from_other_protocols)
{
	ck_assert_int_eq(KIND_OF("\r\n\r\n brew\t/ \thttp/"), LINE_HTTP);
	ck_assert_int_eq(KIND_OF("PRI * HTTP/2.0\r\n"), LINE_HTTP);
	ck_assert_int_eq(KIND_OF("GET /long"), LINE_UNSURE);
	ck_assert_int_eq(KIND_OF("SSH-2.0-OpenSSH Debian\r\n"), LINE_OTHER);
	ck_assert_int_eq(KIND_OF("*1\r\n"), LINE_OTHER);
	ck_assert_int_eq(KIND_OF("\0\0\0\10"), LINE_OTHER);
}

/* The guest's DNS queries and our answers (RFC 1035), as pure functions of bytes. */
#pragma once

#include "lib/egress.h"
#include "lib/reader.h"

enum {
	DNS_PORT = 53,
	DNS_QUESTION_MAX = 255 + 4,
	DNS_ANSWER_MAX = 512, /* what any client takes, so that none is truncated */
	DNS_ADDRESSES_MAX = 16,
};

enum dns_type {
	DNS_A = 1,
	DNS_AAAA = 28,
};

enum dns_code {
	DNS_OK = 0,
	DNS_FAILED = 2,
	DNS_NO_SUCH_NAME = 3,
};

struct dns_query {
	uint16_t id, type;
	bool recursive;
	bool is_host;                /* `name` is a host name, and the class is the Internet's */
	char name[EGRESS_NAME_SIZE]; /* clean if it is; otherwise only fit for a log */
	uint8_t question[DNS_QUESTION_MAX]; /* as it came, for the answer to repeat */
	size_t question_len;
};

struct dns_answer {
	enum dns_code code;
	uint32_t ttl;
	size_t count;
	struct in6_addr addresses[DNS_ADDRESSES_MAX]; /* of the query's type */
};

/* Reads the one question, and nothing that follows it. */
MUST_USE int dns_parse_query(struct reader message, struct dns_query *ret);

/* Leaves out the addresses that do not fit. Returns the length. */
size_t dns_write_answer(const struct dns_query *query, const struct dns_answer *answer,
			uint8_t ret[DNS_ANSWER_MAX]);

/* What the first bytes of a connection say about it, as pure functions of those bytes. */
#pragma once

#include "lib/egress.h"
#include "lib/reader.h"

enum {
	HELLO_MAX = 16 << 10,
	ANSWER_START_SIZE = 43, /* up to the end of a ServerHello's random bytes */
};

/* Whether the bytes so far agree with a record of TLS, or a hello in the form of SSL 2. */
bool opening_is_tls(struct reader bytes);

/*
 * The clean server name of the ClientHello that `records` start with, or "" if it has none.
 * Returns the length of its records. -EAGAIN: more is needed. -EBADMSG for anything that a server
 * might read differently.
 */
MUST_USE int hello_server_name(struct reader records, char ret[EGRESS_NAME_SIZE]);

/* Whether a server's first bytes are a HelloRetryRequest; -EAGAIN if more are needed. */
MUST_USE int hello_is_asked_again(struct reader answer);

/* The length of the whole records that come before a second hello, such as early data. */
size_t hello_prelude(struct reader records);
bool hello_comes_next(struct reader records);

enum line_kind {
	LINE_UNSURE,
	LINE_HTTP,
	LINE_OTHER,
};

/* Tells a request line by the most lenient reading, a piece at a time. All zeroes is the start. */
struct first_line {
	enum line_kind kind;
	bool in_method, after_method;
	size_t matched; /* of " HTTP/" */
};

enum line_kind first_line_feed(struct first_line *line, struct reader bytes);

/* Whether the bytes so far agree with a common method and a space, so more is worth waiting for. */
bool opening_promises_http(struct reader bytes);

/*
 * The head of an HTTP/1 message (RFC 9112), as pure functions of bytes.
 *
 * They are strict, because the peer on the other side reads the same message with another parser.
 * Whatever two parsers could read in two ways is -EBADMSG, with a reason in lib/error.h that quotes
 * nothing from the message. Results point into the input.
 */
#pragma once

#include "gofer/broker/http/text.h"

enum {
	HTTP_HEAD_MAX = 64 << 10,
	HTTP_HOST_MAX = 256, /* with the terminator */
};

struct http_field {
	struct reader name, value;
};

struct http_head {
	struct reader line;           /* the first, without its end */
	struct reader method, target; /* of a request */
	unsigned status;              /* of a reply */
	bool old;                     /* HTTP/1.0 */
	struct reader fields;         /* for http_next_field() */
};

struct http_framing {
	enum {
		HTTP_BY_LENGTH,
		HTTP_CHUNKED,
		HTTP_UNTIL_CLOSE
	} kind;
	uint64_t length;
};

struct http_authority {
	char host[HTTP_HOST_MAX]; /* in lower case, with no final dot and no brackets */
	uint16_t port;            /* 0: none was given */
};

/*
 * Splits off the lines up to and with the first empty one; -EAGAIN if that has not come. `*scanned`
 * starts as 0, and saves looking at the same bytes again.
 */
MUST_USE int http_take_lines(struct reader *in, size_t *scanned, struct reader *ret);

MUST_USE int http_parse_request(struct reader lines, struct http_head *ret);
MUST_USE int http_parse_reply(struct reader lines, struct http_head *ret);
MUST_USE int http_check_trailers(struct reader lines);

/* These three are for fields that one of the above has passed. */
bool http_next_field(struct reader *fields, struct http_field *ret);
/* How many fields have this name; `*ret` is the last one's value. */
unsigned http_find(const struct http_head *head, const char *name, struct reader *ret);
/* Whether a field of this name has the word in its list. */
bool http_lists(const struct http_head *head, const char *name, const char *word);

/* For a reply that can have no body, the caller ignores the result. */
MUST_USE int http_framing_of(const struct http_head *head, struct http_framing *ret);

/* Whom a request is for. `*in_target` says that the target names it too, as it does to a proxy. */
MUST_USE int http_authority_of(const struct http_head *head, struct http_authority *ret,
			       bool *in_target);

/* What a field's value may hold. */
bool http_is_value_byte(uint8_t c);

/*
 * The body of an HTTP/1 message. Chunks are taken apart and made anew, so the receiver sees only
 * our framing, whatever the sender's was like.
 */
#pragma once

#include "gofer/broker/http/buffer.h"
#include "gofer/broker/http/head.h"

struct http_body {
	struct http_framing framing; /* its length counts down, through the body or the chunk */
	enum {
		BODY_AT_SIZE,
		BODY_IN_CHUNK,
		BODY_AT_TRAILERS
	} place;
	size_t scanned;
};

enum http_piece {
	HTTP_DATA,
	HTTP_END, /* with the trailers of a chunked body, and the empty line after them */
};

/* Splits the next piece off `in` and returns its kind; -EAGAIN or -EBADMSG as in head.h. */
MUST_USE int http_body_next(struct http_body *body, struct reader *in, struct reader *ret);

/* What goes before and after `len` bytes of data, and before the trailers. */
void http_body_open_data(const struct http_body *body, size_t len, struct buffer *out);
void http_body_close_data(const struct http_body *body, size_t len, struct buffer *out);
void http_body_end(const struct http_body *body, struct buffer *out);

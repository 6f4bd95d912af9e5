#include "gofer/broker/http/body.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/error.h"

enum {
	SIZE_LINE_MAX = 4096,
	SIZE_DIGITS_MAX = 15,
};

static bool is_hexadecimal(uint8_t c)
{
	return isxdigit(c);
}

static int parse_size(struct reader line, uint64_t *ret)
{
	struct reader digits = text_span(&line, is_hexadecimal);

	text_span(&line, is_blank);
	if (text_skip(&line, ";"))
		text_span(&line, http_is_value_byte);
	if (!digits.left || digits.left > SIZE_DIGITS_MAX || !text_is(line, "\r"))
		return error_set(-EBADMSG, "a chunk's size is malformed");
	*ret = 0;
	for (const uint8_t *c = digits.at; c < digits.at + digits.left; c++)
		*ret = *ret * 16 + (is_decimal(*c) ? *c - '0' : tolower(*c) - 'a' + 10);
	return 0;
}

static int take_size(struct http_body *body, struct reader *in)
{
	struct reader window = reader_of(in->at, MIN(in->left, SIZE_LINE_MAX)), line;

	if (!text_cut(&window, "\n", &line))
		return in->left < SIZE_LINE_MAX ? -EAGAIN
						: error_set(-EBADMSG, "a chunk's size has no end");
	TRY(parse_size(line, &body->framing.length));
	text_take(in, line.left + 1);
	body->place = body->framing.length ? BODY_IN_CHUNK : BODY_AT_TRAILERS;
	return 0;
}

static int take_chunk_end(struct http_body *body, struct reader *in)
{
	if (in->left < strlen("\r\n"))
		return -EAGAIN;
	if (!text_skip(in, "\r\n"))
		return error_set(-EBADMSG, "a chunk is longer than its size");
	body->place = BODY_AT_SIZE;
	return 0;
}

static int take_data(struct http_body *body, struct reader *in, struct reader *ret)
{
	bool counted = body->framing.kind != HTTP_UNTIL_CLOSE;

	*ret = text_take(in, counted ? body->framing.length : in->left);
	body->framing.length -= counted ? ret->left : 0;
	return ret->left ? HTTP_DATA : -EAGAIN;
}

static int next_of_chunks(struct http_body *body, struct reader *in, struct reader *ret)
{
	if (body->place == BODY_IN_CHUNK && !body->framing.length)
		TRY(take_chunk_end(body, in));
	if (body->place == BODY_AT_SIZE)
		TRY(take_size(body, in));
	if (body->place == BODY_IN_CHUNK)
		return take_data(body, in, ret);
	TRY(http_take_lines(in, &body->scanned, ret));
	TRY(http_check_trailers(*ret));
	return HTTP_END;
}

int http_body_next(struct http_body *body, struct reader *in, struct reader *ret)
{
	if (body->framing.kind == HTTP_CHUNKED)
		return next_of_chunks(body, in, ret);
	if (body->framing.kind == HTTP_UNTIL_CLOSE || body->framing.length)
		return take_data(body, in, ret);
	*ret = text_take(in, 0);
	return HTTP_END;
}

void http_body_open_data(const struct http_body *body, size_t len, struct buffer *out)
{
	char line[sizeof("ffffffffffffffff\r\n")];

	if (body->framing.kind != HTTP_CHUNKED || !len)
		return;
	(void)snprintf(line, sizeof(line), "%zx\r\n", len);
	buffer_add_text(out, line);
}

void http_body_close_data(const struct http_body *body, size_t len, struct buffer *out)
{
	if (body->framing.kind == HTTP_CHUNKED && len)
		buffer_add_text(out, "\r\n");
}

void http_body_end(const struct http_body *body, struct buffer *out)
{
	if (body->framing.kind == HTTP_CHUNKED)
		buffer_add_text(out, "0\r\n");
}

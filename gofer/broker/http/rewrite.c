#include "gofer/broker/http/rewrite.h"

#include "gofer/broker/http/base64.h"

static const char *const unmaskable_fields[] = {
	"accept-encoding", "te", "range", "if-range", "request-range", "sec-websocket-extensions",
};

bool http_asks_for_websocket(const struct http_head *head)
{
	struct reader protocol;

	return text_is(head->method, "GET") && http_find(head, "upgrade", &protocol) == 1 &&
	       text_like(protocol, "websocket");
}

static bool is_dropped(struct reader name, const struct rewriting *how, bool websocket)
{
	for (size_t i = 0; how->masked && i < ARRAY_SIZE(unmaskable_fields); i++) {
		if (text_like(name, unmaskable_fields[i]))
			return true;
	}
	return !websocket && (text_like(name, "upgrade") || text_like(name, "http2-settings"));
}

/* The placeholder that comes first in `text`, and how much comes before it. */
static struct substitution *find_first(struct reader text, const struct rewriting *how,
				       size_t *before)
{
	struct substitution *first = NULL;

	*before = text.left;
	for (size_t i = 0; i < how->count; i++) {
		struct substitution *s = &how->substitutions[i];
		const uint8_t *at =
			memmem(text.at, text.left, s->placeholder.at, s->placeholder.left);

		if (at && (size_t)(at - text.at) < *before) {
			*before = (size_t)(at - text.at);
			first = s;
		}
	}
	return first;
}

/* Returns whether there was a placeholder. Past the longest head, it adds nothing more. */
static bool substitute(struct reader text, const struct rewriting *how, struct buffer *out)
{
	bool found = false;
	size_t before;

	for (struct substitution *s; (s = find_first(text, how, &before));) {
		buffer_add(out, text_take(&text, before));
		text_take(&text, s->placeholder.left);
		buffer_add(out, s->secret);
		out->failed |= buffer_length(out) > 2 * HTTP_HEAD_MAX;
		found = s->used = true;
	}
	buffer_add(out, text);
	return found;
}

static bool substitute_basic(struct http_field field, const struct rewriting *how,
			     struct buffer *out)
{
	SCOPED(buffer) struct buffer given = { 0 };
	SCOPED(buffer) struct buffer real = { 0 };

	if (!text_like(field.name, "authorization") || !text_skip(&field.value, "Basic ") ||
	    !base64_decode(text_trim(field.value), &given) ||
	    !substitute(buffer_view(&given), how, &real))
		return false;
	buffer_add_text(out, "Basic ");
	base64_encode(buffer_view(&real), out);
	out->failed |= given.failed || real.failed;
	return true;
}

static void put_field(struct http_field field, const struct rewriting *how, struct buffer *out)
{
	buffer_add(out, field.name);
	buffer_add_text(out, ": ");
	if (text_like(field.name, "host"))
		buffer_add(out, field.value);
	else if (!substitute_basic(field, how, out))
		substitute(field.value, how, out);
	buffer_add_text(out, "\r\n");
}

void http_rewrite(const struct http_head *head, const struct rewriting *how, struct buffer *out)
{
	bool websocket = http_asks_for_websocket(head);
	struct reader fields = head->fields;

	buffer_add(out, head->line);
	buffer_add_text(out, "\r\n");
	for (struct http_field field; http_next_field(&fields, &field);) {
		if (!is_dropped(field.name, how, websocket))
			put_field(field, how, out);
	}
	buffer_add_text(out, how->masked ? "Accept-Encoding: identity\r\n\r\n" : "\r\n");
}

#include "gofer/broker/http/mask.h"

#include "gofer/broker/http/base64.h"
#include "gofer/broker/http/head.h"

enum {
	SHORTEST_BASE64 = 4 /* less would be found everywhere */
};

static bool is_key_byte(uint8_t c)
{
	return is_alphanumeric(c) || (c && strchr("-_+/=.~\\", c));
}

static void add_pattern(struct mask_patterns *patterns, struct reader pattern)
{
	uint32_t len = (uint32_t)pattern.left;

	if (!len)
		return;
	buffer_add(&patterns->list, reader_of(&len, sizeof(len)));
	buffer_add(&patterns->list, pattern);
	patterns->longest = MAX(patterns->longest, pattern.left);
	text_span(&pattern, is_key_byte);
	patterns->punctuated |= pattern.left != 0;
}

static void add_escaped(struct mask_patterns *patterns, struct reader secret, const char *special)
{
	SCOPED(buffer) struct buffer text = { 0 };

	for (size_t i = 0; i < secret.left; i++) {
		if (strchr(special, secret.at[i]))
			buffer_add_text(&text, "\\");
		buffer_add(&text, reader_of(secret.at + i, 1));
	}
	if (buffer_length(&text) > secret.left)
		add_pattern(patterns, buffer_view(&text));
	patterns->list.failed |= text.failed;
}

/* The digits that the secret alone decides, when `shift` bytes of a group come before it. */
static void add_base64(struct mask_patterns *patterns, struct reader secret, size_t shift)
{
	SCOPED(buffer) struct buffer shifted = { 0 };
	SCOPED(buffer) struct buffer encoded = { 0 };

	buffer_add(&shifted, reader_of("..", shift));
	buffer_add(&shifted, secret);
	base64_encode(buffer_view(&shifted), &encoded);
	struct reader all = buffer_view(&encoded);
	struct reader digits = text_take(&all, (shift + secret.left) * 8 / 6);

	text_take(&digits, (shift * 8 + 5) / 6);
	if (digits.left >= SHORTEST_BASE64)
		add_pattern(patterns, digits);
	patterns->list.failed |= shifted.failed || encoded.failed;
}

void mask_learn(struct mask_patterns *patterns, struct reader secret)
{
	add_pattern(patterns, secret);
	add_escaped(patterns, secret, "\"\\");
	add_escaped(patterns, secret, "\"\\/");
	for (size_t shift = 0; shift < 3; shift++)
		add_base64(patterns, secret, shift);
}

void mask_forget(struct mask_patterns *patterns)
{
	buffer_drop(&patterns->list);
	*patterns = (struct mask_patterns){ 0 };
}

size_t mask_ready(const struct mask *m)
{
	struct reader held = buffer_view(&m->held);
	size_t ready = held.left;

	if (!m->patterns)
		return ready;
	bool (*may_be_secret)(uint8_t) = m->patterns->punctuated ? http_is_value_byte : is_key_byte;

	while (ready && held.left - ready + 1 < m->patterns->longest &&
	       may_be_secret(held.at[ready - 1]))
		ready--;
	return ready;
}

/* Blots `copy`, the first `len` bytes of `text`. Returns where the last match in it ends. */
static size_t blot_pattern(struct reader pattern, struct reader text, uint8_t *copy, size_t len)
{
	size_t reach = MIN(text.left, len + pattern.left - 1), end = 0;
	const uint8_t *found;

	for (size_t at = 0; (found = memmem(text.at + at, reach - at, pattern.at, pattern.left));
	     at++) {
		at = (size_t)(found - text.at);
		end = at + pattern.left;
		memset(copy + at, '*', MIN(end, len) - at);
	}
	return end;
}

/* Adds the first `len` bytes of `text` to `out`. Returns how many bytes after them are covered. */
static size_t blot(const struct mask_patterns *patterns, struct reader text, size_t len,
		   size_t covered, struct buffer *out)
{
	struct reader list = patterns ? buffer_view(&patterns->list) : text_of(""), pattern;
	uint8_t *copy = len ? buffer_extend(out, len) : NULL;

	if (!copy)
		return covered;
	memcpy(copy, text.at, len);
	memset(copy, '*', MIN(covered, len));
	while (reader_blob(&list, &pattern) == 0)
		covered = MAX(covered, blot_pattern(pattern, text, copy, len));
	/* With a pattern missing, nothing may go out. */
	out->failed |= patterns && patterns->list.failed;
	return covered - MIN(covered, len);
}

void mask_release(struct mask *m, size_t len, struct buffer *out)
{
	m->covered = blot(m->patterns, buffer_view(&m->held), len, m->covered, out);
	buffer_consume(&m->held, len);
	out->failed |= m->held.failed;
}

void mask_whole(const struct mask_patterns *patterns, struct reader text, struct buffer *out)
{
	blot(patterns, text, text.left, 0, out);
}

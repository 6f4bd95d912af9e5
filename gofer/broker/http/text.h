/* Small jobs on text that is held as a cursor, with no terminator. */
#pragma once

#include <strings.h>

#include "lib/reader.h"

static inline struct reader text_of(const char *text)
{
	return reader_of(text, strlen(text));
}

static inline bool text_is(struct reader text, const char *word)
{
	return text.left == strlen(word) && !memcmp(text.at, word, text.left);
}

/* Without regard to case. */
static inline bool text_like(struct reader text, const char *word)
{
	return text.left == strlen(word) && !strncasecmp((const char *)text.at, word, text.left);
}

/* Splits off at most `len` bytes. */
static inline struct reader text_take(struct reader *text, size_t len)
{
	struct reader part = { text->at, MIN(len, text->left) };

	text->at += part.left;
	text->left -= part.left;
	return part;
}

/* Splits off the bytes at the front that are of a class. */
static inline struct reader text_span(struct reader *text, bool (*belongs)(uint8_t c))
{
	size_t len = 0;

	while (len < text->left && belongs(text->at[len]))
		len++;
	return text_take(text, len);
}

/* Steps over a prefix, in any case, if it is there. */
static inline bool text_skip(struct reader *text, const char *prefix)
{
	struct reader rest = *text;

	if (!text_like(text_take(&rest, strlen(prefix)), prefix))
		return false;
	*text = rest;
	return true;
}

/* Splits off what precedes `separator` and steps over that. With none, it splits off everything. */
static inline bool text_cut(struct reader *text, const char *separator, struct reader *ret)
{
	const uint8_t *found = memmem(text->at, text->left, separator, strlen(separator));

	*ret = text_take(text, found ? (size_t)(found - text->at) : text->left);
	return text_skip(text, separator);
}

static inline bool is_blank(uint8_t c)
{
	return c == ' ' || c == '\t';
}

static inline bool is_decimal(uint8_t c)
{
	return c >= '0' && c <= '9';
}

static inline bool is_alphanumeric(uint8_t c)
{
	return is_decimal(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static inline struct reader text_trim(struct reader text)
{
	text_span(&text, is_blank);
	while (text.left && is_blank(text.at[text.left - 1]))
		text.left--;
	return text;
}

/* The bounded cursor that every parser reads through. Running out is -EBADMSG. */
#pragma once

#include <string.h>

#include "lib/base.h"

struct reader {
	const uint8_t *at;
	size_t left;
};

static inline struct reader reader_of(const void *bytes, size_t len)
{
	return (struct reader){ bytes, len };
}

/* Splits the next len bytes off into a cursor of their own. */
MUST_USE static inline int reader_take(struct reader *r, size_t len, struct reader *ret)
{
	if (len > r->left)
		return -EBADMSG;
	*ret = (struct reader){ r->at, len };
	r->at += len;
	r->left -= len;
	return 0;
}

MUST_USE static inline int reader_copy(struct reader *r, void *dst, size_t len)
{
	struct reader part;

	TRY(reader_take(r, len, &part));
	if (len)
		memcpy(dst, part.at, len);
	return 0;
}

/* Reads one value of fixed size, in the machine's byte order. */
#define READ(r, dst) reader_copy(r, dst, sizeof(*(dst)))

/* A 32-bit length and that many bytes. */
MUST_USE static inline int reader_blob(struct reader *r, struct reader *ret)
{
	uint32_t len;

	TRY(READ(r, &len));
	return reader_take(r, len, ret);
}

/* A blob whose last byte, and no other, is NUL. The result points into the reader's bytes. */
MUST_USE static inline int reader_string(struct reader *r, const char **ret)
{
	struct reader text;

	TRY(reader_blob(r, &text));
	if (!text.left || memchr(text.at, 0, text.left) != text.at + text.left - 1)
		return -EBADMSG;
	*ret = (const char *)text.at;
	return 0;
}

/*
 * A bounded cursor for building messages and text in the caller's buffer.
 *
 * What does not fit is dropped but still counted, so a caller checks once at the end, and can
 * start again with a buffer of the size that was wanted.
 */
#pragma once

#include <stdarg.h>

#include "lib/base.h"

struct writer {
	char *bytes;
	size_t capacity;
	size_t wanted;
};

static inline struct writer writer_of(void *bytes, size_t capacity)
{
	return (struct writer){ bytes, capacity, 0 };
}

static inline bool writer_overflowed(const struct writer *w)
{
	return w->wanted > w->capacity;
}

/* How many bytes the buffer holds. */
static inline size_t writer_length(const struct writer *w)
{
	return writer_overflowed(w) ? w->capacity : w->wanted;
}

void writer_bytes(struct writer *w, const void *bytes, size_t len);

/* Writes one value of fixed size, in the machine's byte order. */
#define WRITE(w, src) writer_bytes(w, src, sizeof(*(src)))

/* The counterparts of reader_blob() and reader_string(). */
void writer_blob(struct writer *w, const void *bytes, size_t len);
void writer_string(struct writer *w, const char *text);

/* Text, with no terminator. */
void writer_text(struct writer *w, const char *text);
PRINTF(2, 3) void writer_printf(struct writer *w, const char *format, ...);
PRINTF(2, 0) void writer_vprintf(struct writer *w, const char *format, va_list args);

/* Untrusted bytes as the inside of a C string: printable ASCII only. */
void writer_escaped(struct writer *w, const void *bytes, size_t len);

/* Terminates the text, cutting it if need be. The capacity is at least 1. */
const char *writer_finish(struct writer *w);

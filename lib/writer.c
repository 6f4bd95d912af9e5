#include "lib/writer.h"

#include <stdio.h>
#include <string.h>

void writer_bytes(struct writer *w, const void *bytes, size_t len)
{
	size_t at = writer_length(w);
	size_t fits = MIN(len, w->capacity - at);

	if (fits)
		memcpy(w->bytes + at, bytes, fits);
	w->wanted += len;
}

void writer_blob(struct writer *w, const void *bytes, size_t len)
{
	uint32_t prefix = (uint32_t)len;

	BUG_ON(prefix != len);
	WRITE(w, &prefix);
	writer_bytes(w, bytes, len);
}

void writer_string(struct writer *w, const char *text)
{
	writer_blob(w, text, strlen(text) + 1);
}

void writer_text(struct writer *w, const char *text)
{
	writer_bytes(w, text, strlen(text));
}

void writer_vprintf(struct writer *w, const char *format, va_list args)
{
	size_t at = writer_length(w);
	size_t room = w->capacity - at;
	int len = vsnprintf(room ? w->bytes + at : NULL, room, format, args);

	if (len <= 0)
		return;
	/* An exact fit loses its last byte to the terminator, so it counts as an overflow. */
	w->wanted += (size_t)len + ((size_t)len == room);
}

void writer_printf(struct writer *w, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	writer_vprintf(w, format, args);
	va_end(args);
}

void writer_escaped(struct writer *w, const void *bytes, size_t len)
{
	for (const uint8_t *at = bytes; len; at++, len--) {
		if (*at == '"' || *at == '\\')
			writer_printf(w, "\\%c", *at);
		else if (*at == '\n')
			writer_text(w, "\\n");
		else if (*at == '\t')
			writer_text(w, "\\t");
		else if (*at < ' ' || *at > '~')
			writer_printf(w, "\\x%02x", *at);
		else
			WRITE(w, at);
	}
}

const char *writer_finish(struct writer *w)
{
	w->bytes[MIN(w->wanted, w->capacity - 1)] = '\0';
	return w->bytes;
}

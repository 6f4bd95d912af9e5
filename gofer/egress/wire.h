/* Numbers and counted fields in the network's byte order, for the parsers of DNS and TLS. */
#pragma once

#include "lib/reader.h"

/* A number of 1 to 3 bytes. */
MUST_USE static inline int wire_number(struct reader *r, size_t width)
{
	struct reader bytes;
	int value = 0;

	TRY(reader_take(r, width, &bytes));
	for (size_t i = 0; i < width; i++)
		value = value << 8 | bytes.at[i];
	return value;
}

/* Such a number, and that many bytes. */
MUST_USE static inline int wire_field(struct reader *r, size_t width, struct reader *ret)
{
	return reader_take(r, (size_t)TRY(wire_number(r, width)), ret);
}

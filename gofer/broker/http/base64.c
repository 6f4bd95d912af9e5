#include "gofer/broker/http/base64.h"

static const char digits[64] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct reader bytes, struct buffer *out)
{
	for (size_t at = 0; at < bytes.left; at += 3) {
		size_t count = MIN(bytes.left - at, 3);
		uint32_t group = 0;
		char text[] = "====";

		for (size_t i = 0; i < count; i++)
			group |= (uint32_t)bytes.at[at + i] << (16 - 8 * i);
		for (size_t i = 0; i <= count; i++)
			text[i] = digits[(group >> (18 - 6 * i)) % sizeof(digits)];
		buffer_add_text(out, text);
	}
}

bool base64_decode(struct reader text, struct buffer *out)
{
	uint32_t group = 0, bits = 0;

	while (text.left && text.at[text.left - 1] == '=')
		text.left--;
	for (size_t i = 0; i < text.left; i++) {
		const char *digit = memchr(digits, text.at[i], sizeof(digits));

		if (!digit)
			return false;
		group = group << 6 | (uint32_t)(digit - digits);
		bits += 6;
		if (bits >= 8) {
			bits -= 8;
			buffer_add(out, reader_of(&(uint8_t){ (uint8_t)(group >> bits) }, 1));
		}
	}
	return true;
}

#include "gofer/broker/http/websocket.h"

#include "gofer/broker/http/text.h"
#include "lib/error.h"

enum {
	FRAME_FINAL = 0x80,
	FRAME_RESERVED = 0x70,
	FRAME_CONTROL = 0x08,
	LENGTH_MASKED = 0x80,
	LENGTH_IN_TWO = 126,
	LENGTH_IN_EIGHT = 127,
};

static size_t length_bytes(uint8_t code)
{
	return code == LENGTH_IN_EIGHT ? sizeof(uint64_t)
	       : code == LENGTH_IN_TWO ? sizeof(uint16_t)
				       : 0;
}

static int take_header(struct reader *in, uint8_t *flags, uint64_t *length)
{
	struct reader extension;
	uint8_t code;

	if (READ(in, flags) < 0 || READ(in, &code) < 0 ||
	    reader_take(in, length_bytes(code), &extension) < 0)
		return -EAGAIN;
	*length = extension.left ? 0 : code;
	for (size_t i = 0; i < extension.left; i++)
		*length = *length << 8 | extension.at[i];
	if ((*flags & FRAME_RESERVED) || (code & LENGTH_MASKED) || *length > INT64_MAX ||
	    ((*flags & FRAME_CONTROL) && code >= LENGTH_IN_TWO))
		return error_set(-EBADMSG, "a WebSocket frame is compressed or malformed");
	return 0;
}

static void put_header(uint8_t flags, uint64_t length, struct buffer *out)
{
	uint8_t code = length > UINT16_MAX       ? LENGTH_IN_EIGHT
		       : length >= LENGTH_IN_TWO ? LENGTH_IN_TWO
						 : (uint8_t)length;
	uint8_t header[2 + sizeof(length)] = { flags, code };
	size_t count = length_bytes(code);

	for (size_t i = 0; i < count; i++)
		header[2 + i] = (uint8_t)(length >> 8 * (count - 1 - i));
	buffer_add(out, reader_of(header, 2 + count));
}

static int start_frame(struct websocket *ws, struct reader *in, struct mask *mask,
		       struct buffer *out)
{
	struct reader rest = *in, payload;
	uint64_t length = 0;
	uint8_t flags = 0;

	TRY(take_header(&rest, &flags, &length));
	if (flags & FRAME_CONTROL) {
		if (reader_take(&rest, length, &payload) < 0)
			return -EAGAIN;
		put_header(flags, length, out);
		mask_whole(mask->patterns, payload, out);
	} else {
		uint64_t total = buffer_length(&mask->held) + length;
		uint64_t kept = flags & FRAME_FINAL ? 0 : MIN(total, mask->patterns->longest);

		*ws = (struct websocket){ length, total - kept };
		put_header(flags, ws->to_write, out);
	}
	*in = rest;
	return 0;
}

int websocket_step(struct websocket *ws, struct reader *in, struct mask *mask, struct buffer *out)
{
	if (!in->left)
		return -EAGAIN;
	if (!ws->to_read)
		TRY(start_frame(ws, in, mask, out));
	struct reader payload = text_take(in, ws->to_read);

	buffer_add(&mask->held, payload);
	ws->to_read -= payload.left;
	size_t len = MIN(ws->to_write, ws->to_read ? mask_ready(mask) : buffer_length(&mask->held));

	mask_release(mask, len, out);
	ws->to_write -= len;
	return 0;
}

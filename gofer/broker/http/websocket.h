/*
 * Masks the frames that a WebSocket server sends (RFC 6455). A message in one frame keeps its
 * shape. Of one in several, each frame's last bytes move to the next, since a secret may span them.
 */
#pragma once

#include "gofer/broker/http/mask.h"

/* All zeroes is the start. */
struct websocket {
	uint64_t to_read, to_write; /* of the current frame's payload */
};

/* Takes a header or some payload off `in`; -EAGAIN if there is too little, or -EBADMSG. */
MUST_USE int websocket_step(struct websocket *ws, struct reader *in, struct mask *mask,
			    struct buffer *out);

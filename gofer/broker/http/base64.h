/* Base64 (RFC 4648), for Basic authorization. */
#pragma once

#include "gofer/broker/http/buffer.h"

void base64_encode(struct reader bytes, struct buffer *out);

/* False if the text is not Base64. The padding may be missing. */
bool base64_decode(struct reader text, struct buffer *out);

/*
 * Blots secrets out of a stream. Each byte becomes an asterisk, so no length changes.
 *
 * The end of what has come may be the start of a secret, and must wait for more. How much waits
 * depends on the secrets' length and kind of characters, never on how far one matches: a guest that
 * can have its own text echoed would otherwise learn a secret a byte at a time. A line's end
 * releases everything before it.
 */
#pragma once

#include "gofer/broker/http/buffer.h"

/* What to look for. All zeroes is nothing. */
struct mask_patterns {
	struct buffer list; /* each as reader_blob() takes it */
	size_t longest;
	bool punctuated; /* some byte is outside the alphabet that keys are made of */
};

/* Adds a secret: as it is, as in a JSON string, and as in Base64 at each alignment. */
void mask_learn(struct mask_patterns *patterns, struct reader secret);
void mask_forget(struct mask_patterns *patterns);

struct mask {
	const struct mask_patterns *patterns; /* NULL: the stream passes as it is */
	struct buffer held;                   /* the caller adds to it */
	size_t covered; /* so much of it ends a secret whose start has been released */
};

/* How much can be released, while more may follow. */
size_t mask_ready(const struct mask *m);
void mask_release(struct mask *m, size_t len, struct buffer *out);

/* For a text that is complete. */
void mask_whole(const struct mask_patterns *patterns, struct reader text, struct buffer *out);

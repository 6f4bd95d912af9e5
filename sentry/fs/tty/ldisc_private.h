/* What the two directions of the line discipline share. */
#pragma once

#include "sentry/fs/tty/ldisc.h"

enum {
	TAB_WIDTH = 8,
	CHAR_DISABLED = 0, /* in termios.cc; in the input, where the EOF character was typed */
};

/* Linux's character classes are those of Latin-1, less its control characters. */
static inline bool char_is_control(uint8_t c)
{
	return c < ' ' || c == 0x7f;
}

static inline bool char_is_upper(uint8_t c)
{
	return (c >= 'A' && c <= 'Z') || (c >= 0xc0 && c <= 0xde && c != 0xd7);
}

static inline bool char_is_lower(uint8_t c)
{
	return (c >= 'a' && c <= 'z') || (c >= 0xdf && c != 0xf7);
}

static inline bool ldisc_is_continuation(const struct ldisc *ld, uint8_t c)
{
	return ld->termios.iflag & IUTF8 && (c & 0xc0) == 0x80;
}

/* Echoes a character as it is, or in the ^X form if ECHOCTL asks for that. */
void ldisc_echo_raw(struct ldisc *ld, uint8_t c);
void ldisc_echo(struct ldisc *ld, uint8_t c);

void ldisc_set_stopped(struct ldisc *ld, bool stopped);

/*
 * The line discipline: what a terminal does to the bytes that pass through it.
 *
 *     device --ldisc_receive--> editing, signals --ldisc_read--> program
 *     device <--ldisc_transmit-- output processing, echo <--ldisc_write-- program
 *
 * It is a pure state machine. It knows no tasks, files or clocks, nor what the device is, and it
 * never waits: its owner looks at what is ready after each call. Nothing here yields.
 */
#pragma once

#include "sentry/abi/termios.h"
#include "sentry/fs/byteq.h"

enum {
	LDISC_INPUT_SIZE = 4096, /* a line, with its terminator */
	LDISC_BACKLOG = 16384,   /* how much may wait in either direction */
};

/* Zeroes and ldisc_init() make one. */
struct ldisc {
	struct abi_termios termios;
	void (*raise)(struct ldisc *ld, int signal);
	uint8_t news; /* TIOCPKT_ bits, kept until the owner clears them */

	struct byteq backlog; /* received, but there is no room for it in `input` yet */
	uint8_t input[LDISC_INPUT_SIZE];
	uint8_t ends[LDISC_INPUT_SIZE / 8]; /* a bit for each byte that ends a line */
	size_t tail, line_start, head;      /* they only grow, and are taken modulo the size */
	uint64_t received;                  /* bytes ever processed */
	bool literal_next;
	bool erasing; /* between ECHOPRT's backslash and slash */

	struct byteq output;
	size_t held; /* echo at the end of `output` that waits for the flow to start */
	unsigned column, line_column;
	bool stopped;   /* by the stop character or by ldisc_suspend() */
	bool suspended; /* by ldisc_suspend(), which the start character does not undo */
};

extern const struct abi_termios ldisc_defaults;

/* `raise` sends the signal of a typed character to the foreground. */
void ldisc_init(struct ldisc *ld, void (*raise)(struct ldisc *ld, int signal));
void ldisc_release(struct ldisc *ld);

void ldisc_set_termios(struct ldisc *ld, const struct abi_termios *termios);

static inline bool ldisc_canonical(const struct ldisc *ld)
{
	return (ld->termios.lflag & (ICANON | EXTPROC)) == ICANON;
}

/* Whether ldisc_read() has anything to give. */
static inline bool ldisc_has_input(const struct ldisc *ld)
{
	return ld->tail != (ldisc_canonical(ld) ? ld->line_start : ld->head);
}

/* The device's side. Each returns a count, or -EAGAIN if it would be none. */
MUST_USE ssize_t ldisc_receive(struct ldisc *ld, const void *bytes, size_t len);
MUST_USE ssize_t ldisc_transmit(struct ldisc *ld, void *dst, size_t len);
bool ldisc_can_receive(const struct ldisc *ld);
size_t ldisc_transmittable(const struct ldisc *ld);

/* The program's side. A canonical read gives one line at most, and 0 for the EOF character. */
MUST_USE ssize_t ldisc_read(struct ldisc *ld, void *dst, size_t len);
bool ldisc_unread(struct ldisc *ld, const uint8_t *bytes, size_t len); /* if raw, and it has room */
MUST_USE ssize_t ldisc_write(struct ldisc *ld, const void *bytes, size_t len);
bool ldisc_can_read(const struct ldisc *ld); /* as poll sees it */
bool ldisc_can_write(const struct ldisc *ld);
size_t ldisc_readable(const struct ldisc *ld); /* as FIONREAD sees it */

void ldisc_flush_input(struct ldisc *ld);

/* Drops the output that a device with a buffer of LDISC_INPUT_SIZE could not have been given. */
void ldisc_flush_output(struct ldisc *ld);

/* The device drops what it has sent but has no room yet, or what it has not taken, or both. */
void ldisc_flush_device(struct ldisc *ld, bool sent, bool untaken);

/* TCOOFF and TCOON. */
void ldisc_suspend(struct ldisc *ld, bool suspended);

/* Sends VSTOP or VSTART to the device, past any stop. */
void ldisc_send_control(struct ldisc *ld, int index);

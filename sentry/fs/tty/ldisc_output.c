/* From the program to the device: output processing, echo and flow control. */
#include "sentry/fs/tty/ldisc_private.h"

enum {
	ECHO_LIMIT = LDISC_BACKLOG + LDISC_INPUT_SIZE, /* beyond it, echo is lost */
	BATCH = 512,
	CASE_BIT = 0x20,
	CARET_BIT = 0x40,
};

static size_t process_newline(struct ldisc *ld, uint8_t *out)
{
	size_t len = 0;

	if (ld->termios.oflag & (ONLRET | ONLCR))
		ld->column = 0;
	if (ld->termios.oflag & ONLCR)
		out[len++] = '\r';
	out[len++] = '\n';
	ld->line_column = ld->column;
	return len;
}

static size_t process_return(struct ldisc *ld, uint8_t *out)
{
	uint32_t oflag = ld->termios.oflag;

	if (oflag & ONOCR && !ld->column)
		return 0;
	if (!(oflag & OCRNL) || oflag & ONLRET)
		ld->column = ld->line_column = 0;
	*out = oflag & OCRNL ? '\n' : '\r';
	return 1;
}

static size_t process_tab(struct ldisc *ld, uint8_t *out)
{
	unsigned width = TAB_WIDTH - ld->column % TAB_WIDTH;

	ld->column += width;
	if ((ld->termios.oflag & TABDLY) != XTABS)
		return 1;
	memset(out, ' ', width);
	return width;
}

/* Writes what `c` becomes, TAB_WIDTH bytes at most, and follows the cursor. */
static size_t process(struct ldisc *ld, uint8_t c, uint8_t *out)
{
	*out = c;
	if (!(ld->termios.oflag & OPOST))
		return 1;
	if (c == '\n')
		return process_newline(ld, out);
	if (c == '\r')
		return process_return(ld, out);
	if (c == '\t')
		return process_tab(ld, out);
	if (c == '\b' && ld->column)
		ld->column--;
	if (ld->termios.oflag & OLCUC && char_is_lower(c))
		*out = (uint8_t)(c - CASE_BIT);
	if (!char_is_control(c) && !ldisc_is_continuation(ld, *out))
		ld->column++;
	return 1;
}

bool ldisc_can_write(const struct ldisc *ld)
{
	return !ld->stopped && ld->output.length < LDISC_BACKLOG;
}

/* Returns how many of the bytes it dealt with. */
static ssize_t write_batch(struct ldisc *ld, const uint8_t *bytes, size_t len)
{
	uint8_t out[BATCH + TAB_WIDTH];
	size_t taken = 0, made = 0;

	while (taken < len && made < BATCH)
		made += process(ld, bytes[taken++], out + made);
	TRY(byteq_append(&ld->output, out, made));
	return taken;
}

ssize_t ldisc_write(struct ldisc *ld, const void *bytes, size_t len)
{
	size_t done = 0;

	while (done < len) {
		ssize_t n = -EAGAIN;

		if (ldisc_can_write(ld))
			n = write_batch(ld, (const uint8_t *)bytes + done, len - done);
		if (n < 0)
			return done ? (ssize_t)done : n;
		done += n;
	}
	return done;
}

static void queue_echo(struct ldisc *ld, const uint8_t *bytes, size_t len)
{
	if (ld->output.length >= ECHO_LIMIT || byteq_append(&ld->output, bytes, len) < 0)
		return;
	if (ld->stopped)
		ld->held += len;
}

void ldisc_echo_raw(struct ldisc *ld, uint8_t c)
{
	uint8_t out[TAB_WIDTH];

	queue_echo(ld, out, process(ld, c, out));
}

void ldisc_echo(struct ldisc *ld, uint8_t c)
{
	const uint8_t caret[] = { '^', c ^ CARET_BIT };

	if (ld->termios.lflag & ECHOCTL && char_is_control(c) && c != '\t') {
		queue_echo(ld, caret, sizeof(caret));
		ld->column += (unsigned)sizeof(caret);
	} else {
		ldisc_echo_raw(ld, c);
	}
}

size_t ldisc_transmittable(const struct ldisc *ld)
{
	return ld->output.length - ld->held;
}

ssize_t ldisc_transmit(struct ldisc *ld, void *dst, size_t len)
{
	if (!ldisc_transmittable(ld))
		return -EAGAIN;
	return byteq_take(&ld->output, dst, MIN(len, ldisc_transmittable(ld)));
}

void ldisc_flush_output(struct ldisc *ld)
{
	uint8_t delivered[LDISC_INPUT_SIZE - 1];
	size_t len = MIN(sizeof(delivered), ldisc_transmittable(ld));

	byteq_peek(&ld->output, 0, delivered, len);
	byteq_clear(&ld->output);
	IGNORE(byteq_append(&ld->output, delivered, len));
	ld->held = 0;
	ld->news |= TIOCPKT_FLUSHWRITE;
}

void ldisc_flush_device(struct ldisc *ld, bool sent, bool untaken)
{
	if (sent)
		byteq_clear(&ld->backlog);
	if (untaken)
		byteq_discard(&ld->output, ldisc_transmittable(ld));
}

void ldisc_set_stopped(struct ldisc *ld, bool stopped)
{
	if (stopped == ld->stopped || (ld->suspended && !stopped))
		return;
	ld->stopped = stopped;
	ld->held = 0;
	ld->news &= (uint8_t) ~(TIOCPKT_STOP | TIOCPKT_START);
	ld->news |= stopped ? TIOCPKT_STOP : TIOCPKT_START;
}

void ldisc_suspend(struct ldisc *ld, bool suspended)
{
	if (suspended == ld->suspended)
		return;
	ld->suspended = suspended;
	ldisc_set_stopped(ld, suspended);
}

void ldisc_send_control(struct ldisc *ld, int index)
{
	if (ld->termios.cc[index] == CHAR_DISABLED)
		return;
	queue_echo(ld, &ld->termios.cc[index], 1);
	ld->held = 0;
}

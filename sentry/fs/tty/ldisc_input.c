/* From the device to the program: translation, signals, line editing and reading. */
#include <signal.h>

#include "sentry/fs/tty/ldisc_private.h"

#define CONTROL(letter) ((letter)&0x1f)

enum {
	DELETE = 0x7f,
	SEVEN_BITS = 0x7f,
	PARITY_MARK = 0xff,
	DEFAULT_SPEED = 38400,
};

const struct abi_termios ldisc_defaults = {
	.iflag = ICRNL | IXON,
	.oflag = OPOST | ONLCR,
	.cflag = B38400 | CS8 | CREAD,
	.lflag = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
	.cc = { [VINTR] = CONTROL('C'),
		[VQUIT] = CONTROL('\\'),
		[VERASE] = DELETE,
		[VKILL] = CONTROL('U'),
		[VEOF] = CONTROL('D'),
		[VMIN] = 1,
		[VSTART] = CONTROL('Q'),
		[VSTOP] = CONTROL('S'),
		[VSUSP] = CONTROL('Z'),
		[VREPRINT] = CONTROL('R'),
		[VDISCARD] = CONTROL('O'),
		[VWERASE] = CONTROL('W'),
		[VLNEXT] = CONTROL('V') },
	.ispeed = DEFAULT_SPEED,
	.ospeed = DEFAULT_SPEED,
};

void ldisc_init(struct ldisc *ld, void (*raise_signal)(struct ldisc *ld, int signal))
{
	ld->termios = ldisc_defaults;
	ld->raise = raise_signal;
}

void ldisc_release(struct ldisc *ld)
{
	byteq_clear(&ld->backlog);
	byteq_clear(&ld->output);
}

static bool local(const struct ldisc *ld, uint32_t flags)
{
	return (ld->termios.lflag & flags) == flags;
}

static bool is(const struct ldisc *ld, uint8_t c, int index)
{
	return c != CHAR_DISABLED && c == ld->termios.cc[index];
}

static uint8_t input_at(const struct ldisc *ld, size_t at)
{
	return ld->input[at % LDISC_INPUT_SIZE];
}

static bool ends_line(const struct ldisc *ld, size_t at)
{
	return ld->ends[at % LDISC_INPUT_SIZE / 8] & BIT(at % 8);
}

static bool is_eof_mark(const struct ldisc *ld, size_t at)
{
	return ends_line(ld, at) && input_at(ld, at) == CHAR_DISABLED;
}

/* Makes what has been put so far a line that can be read. */
static void end_line(struct ldisc *ld)
{
	size_t at = ld->head - 1;

	ld->ends[at % LDISC_INPUT_SIZE / 8] |= (uint8_t)BIT(at % 8);
	ld->line_start = ld->head;
}

/* Only a line that is too long finds the input full: it keeps losing its last character. */
static void put(struct ldisc *ld, uint8_t c)
{
	if (ld->head - ld->tail == LDISC_INPUT_SIZE)
		ld->head--;
	size_t at = ld->head++ % LDISC_INPUT_SIZE;

	ld->input[at] = c;
	ld->ends[at / 8] &= (uint8_t)~BIT(at % 8);
}

static void finish_erasing(struct ldisc *ld)
{
	if (ld->erasing)
		ldisc_echo_raw(ld, '/');
	ld->erasing = false;
}

static void echo_text(struct ldisc *ld, const char *text)
{
	while (*text)
		ldisc_echo_raw(ld, (uint8_t)*text++);
}

static void put_typed(struct ldisc *ld, uint8_t c)
{
	if (local(ld, ECHO)) {
		finish_erasing(ld);
		if (ld->head == ld->line_start)
			ld->line_column = ld->column;
		ldisc_echo(ld, c);
	}
	if (c == PARITY_MARK && ld->termios.iflag & PARMRK)
		put(ld, c);
	put(ld, c);
}

static unsigned echo_width(const struct ldisc *ld, uint8_t c)
{
	if (char_is_control(c))
		return local(ld, ECHOCTL) ? 2 : 0;
	return ldisc_is_continuation(ld, c) ? 0 : 1;
}

/* The width of a tab that was typed at the end of the line. */
static unsigned tab_width(const struct ldisc *ld)
{
	unsigned column = 0;
	size_t at = ld->head;

	while (at != ld->line_start && input_at(ld, at - 1) != '\t')
		column += echo_width(ld, input_at(ld, --at));
	if (at == ld->line_start)
		column += ld->line_column;
	return TAB_WIDTH - column % TAB_WIDTH;
}

/* Shows that the character between the head and `end` is gone. */
static void echo_erasure(struct ldisc *ld, size_t end, int kind)
{
	uint8_t c = input_at(ld, ld->head);

	if (local(ld, ECHOPRT)) {
		if (!ld->erasing)
			ldisc_echo_raw(ld, '\\');
		ld->erasing = true;
		for (size_t at = ld->head; at != end; at++)
			ldisc_echo(ld, input_at(ld, at));
	} else if (kind == VERASE && !local(ld, ECHOE)) {
		ldisc_echo(ld, ld->termios.cc[VERASE]);
	} else {
		for (unsigned n = c == '\t' ? tab_width(ld) : echo_width(ld, c); n; n--)
			echo_text(ld, c == '\t' ? "\b" : "\b \b");
	}
}

/* Where the last character of the line starts; the head if there is no whole one. */
static size_t last_character(const struct ldisc *ld)
{
	for (size_t at = ld->head; at != ld->line_start; at--)
		if (!ldisc_is_continuation(ld, input_at(ld, at - 1)))
			return at - 1;
	return ld->head;
}

static bool in_word(uint8_t c)
{
	return char_is_upper(c) || char_is_lower(c) || (c >= '0' && c <= '9') || c == '_';
}

/* `kind` is VERASE, VWERASE or VKILL. */
static void erase(struct ldisc *ld, int kind)
{
	bool seen_word = false;

	do {
		size_t start = last_character(ld), end = ld->head;

		if (start == end || (kind == VWERASE && seen_word && !in_word(input_at(ld, start))))
			break;
		seen_word |= in_word(input_at(ld, start));
		ld->head = start;
		if (local(ld, ECHO))
			echo_erasure(ld, end, kind);
	} while (kind != VERASE);
	if (ld->head == ld->line_start && local(ld, ECHO))
		finish_erasing(ld);
}

static void kill_line(struct ldisc *ld)
{
	if (local(ld, ECHO | ECHOK | ECHOKE | ECHOE)) {
		erase(ld, VKILL);
		return;
	}
	if (ld->head != ld->line_start && local(ld, ECHO)) {
		finish_erasing(ld);
		ldisc_echo(ld, ld->termios.cc[VKILL]);
		if (local(ld, ECHOK))
			ldisc_echo_raw(ld, '\n');
	}
	ld->head = ld->line_start;
}

static void quote_next(struct ldisc *ld)
{
	ld->literal_next = true;
	if (local(ld, ECHO))
		finish_erasing(ld);
	if (local(ld, ECHO | ECHOCTL))
		echo_text(ld, "^\b");
}

static void reprint(struct ldisc *ld)
{
	finish_erasing(ld);
	ldisc_echo(ld, ld->termios.cc[VREPRINT]);
	ldisc_echo_raw(ld, '\n');
	for (size_t at = ld->line_start; at != ld->head; at++)
		ldisc_echo(ld, input_at(ld, at));
}

static bool receive_editing(struct ldisc *ld, uint8_t c)
{
	if (is(ld, c, VERASE))
		erase(ld, VERASE);
	else if (is(ld, c, VWERASE) && local(ld, IEXTEN))
		erase(ld, VWERASE);
	else if (is(ld, c, VKILL))
		kill_line(ld);
	else if (is(ld, c, VLNEXT) && local(ld, IEXTEN))
		quote_next(ld);
	else if (is(ld, c, VREPRINT) && local(ld, IEXTEN | ECHO))
		reprint(ld);
	else
		return false;
	return true;
}

static bool receive_terminator(struct ldisc *ld, uint8_t c)
{
	if (c == '\n') {
		if (local(ld, ECHO) || local(ld, ECHONL))
			ldisc_echo_raw(ld, c);
		put(ld, c);
	} else if (is(ld, c, VEOF)) {
		put(ld, CHAR_DISABLED);
	} else if (is(ld, c, VEOL) || (is(ld, c, VEOL2) && local(ld, IEXTEN))) {
		put_typed(ld, c);
	} else {
		return false;
	}
	end_line(ld);
	return true;
}

static void discard_input(struct ldisc *ld)
{
	ld->tail = ld->line_start = ld->head;
	ld->erasing = false;
	ld->news |= TIOCPKT_FLUSHREAD;
}

static bool receive_signal(struct ldisc *ld, uint8_t c)
{
	int number = is(ld, c, VINTR) ? SIGINT : is(ld, c, VQUIT) ? SIGQUIT : SIGTSTP;

	if (number == SIGTSTP && !is(ld, c, VSUSP))
		return false;
	ld->raise(ld, number);
	if (!local(ld, NOFLSH)) {
		discard_input(ld);
		ldisc_flush_output(ld);
	}
	ldisc_set_stopped(ld, false);
	if (local(ld, ECHO))
		ldisc_echo(ld, c);
	return true;
}

static bool receive_flow_control(struct ldisc *ld, uint8_t c)
{
	bool special = is(ld, c, VSTART) || is(ld, c, VSTOP);

	if (special)
		ldisc_set_stopped(ld, !is(ld, c, VSTART));
	else if (ld->termios.iflag & IXANY)
		ldisc_set_stopped(ld, false);
	return special;
}

static void receive_unquoted(struct ldisc *ld, uint8_t c)
{
	uint32_t iflag = ld->termios.iflag;
	bool return_as_newline = c == '\r' && iflag & ICRNL;

	if (iflag & IXON && receive_flow_control(ld, c))
		return;
	if ((local(ld, ISIG) && receive_signal(ld, c)) || (c == '\r' && iflag & IGNCR))
		return;
	if (return_as_newline)
		c = '\n';
	else if (c == '\n' && iflag & INLCR)
		c = '\r';
	if (local(ld, ICANON) && (receive_editing(ld, c) || receive_terminator(ld, c)))
		return;
	if (return_as_newline && local(ld, ECHO)) {
		ldisc_echo_raw(ld, c);
		put(ld, c);
	} else {
		put_typed(ld, c);
	}
}

static void receive(struct ldisc *ld, uint8_t c)
{
	bool literal = ld->literal_next;

	ld->literal_next = false;
	ld->received++;
	if (ld->termios.iflag & ISTRIP)
		c &= SEVEN_BITS;
	if (ld->termios.iflag & IUCLC && local(ld, IEXTEN) && char_is_upper(c))
		c += 'a' - 'A';
	if (local(ld, EXTPROC))
		put(ld, c);
	else if (literal)
		put_typed(ld, c);
	else
		receive_unquoted(ld, c);
}

/* With no line to read, nobody would ever make room: editing has to go on. */
static bool has_room(const struct ldisc *ld)
{
	return ld->head - ld->tail < LDISC_INPUT_SIZE - 1 ||
	       (ldisc_canonical(ld) && ld->line_start == ld->tail);
}

static void drain_backlog(struct ldisc *ld)
{
	uint8_t c;

	while (has_room(ld) && byteq_take(&ld->backlog, &c, 1))
		receive(ld, c);
}

bool ldisc_can_receive(const struct ldisc *ld)
{
	return ld->backlog.length < LDISC_BACKLOG;
}

ssize_t ldisc_receive(struct ldisc *ld, const void *bytes, size_t len)
{
	const uint8_t *typed = bytes;
	size_t done = 0;

	if (!ldisc_can_receive(ld))
		return -EAGAIN;
	while (done < len && has_room(ld))
		receive(ld, typed[done++]);
	size_t kept = MIN(len - done, LDISC_BACKLOG - ld->backlog.length);

	if (byteq_append(&ld->backlog, typed + done, kept) < 0)
		return done ? (ssize_t)done : -ENOMEM;
	return done + kept;
}

/* An EOF character right behind the last byte that fits is consumed with it. */
static size_t read_line(struct ldisc *ld, uint8_t *dst, size_t len)
{
	size_t done = 0;

	while (!is_eof_mark(ld, ld->tail)) {
		if (done == len)
			return done;
		dst[done++] = input_at(ld, ld->tail);
		if (ends_line(ld, ld->tail))
			break;
		ld->tail++;
	}
	ld->tail++;
	return done;
}

static size_t read_bytes(struct ldisc *ld, uint8_t *dst, size_t len)
{
	size_t done = 0;

	while (done < len && ld->tail != ld->head)
		dst[done++] = input_at(ld, ld->tail++);
	ld->line_start = ld->tail;
	if (local(ld, EXTPROC | ICANON) && done == 1 && ld->tail == ld->head && is(ld, *dst, VEOF))
		return 0;
	return done;
}

ssize_t ldisc_read(struct ldisc *ld, void *dst, size_t len)
{
	if (!ldisc_has_input(ld))
		return -EAGAIN;
	size_t done = ldisc_canonical(ld) ? read_line(ld, dst, len) : read_bytes(ld, dst, len);

	drain_backlog(ld);
	return done;
}

bool ldisc_unread(struct ldisc *ld, const uint8_t *bytes, size_t len)
{
	if (ldisc_canonical(ld) || ld->head - ld->tail + len >= LDISC_INPUT_SIZE)
		return false;
	while (len)
		ld->input[--ld->tail % LDISC_INPUT_SIZE] = bytes[--len];
	ld->line_start = ld->tail;
	return true;
}

bool ldisc_can_read(const struct ldisc *ld)
{
	const uint8_t *cc = ld->termios.cc;

	if (ldisc_canonical(ld))
		return ldisc_has_input(ld);
	return ld->head - ld->tail >= (cc[VMIN] && !cc[VTIME] ? cc[VMIN] : 1U);
}

size_t ldisc_readable(const struct ldisc *ld)
{
	size_t count = 0;

	if (!ldisc_canonical(ld))
		return ld->head - ld->tail;
	for (size_t at = ld->tail; at != ld->line_start; at++)
		count += !is_eof_mark(ld, at);
	return count;
}

void ldisc_flush_input(struct ldisc *ld)
{
	byteq_clear(&ld->backlog);
	discard_input(ld);
}

/* Whatever is waiting when canonical mode starts is one finished line. */
static void change_mode(struct ldisc *ld)
{
	memset(ld->ends, 0, sizeof(ld->ends));
	ld->line_start = ld->tail;
	ld->erasing = ld->literal_next = false;
	if (ldisc_canonical(ld) && ld->head != ld->tail)
		end_line(ld);
}

static bool has_standard_flow(const struct abi_termios *termios)
{
	return termios->iflag & IXON && termios->cc[VSTOP] == ldisc_defaults.cc[VSTOP] &&
	       termios->cc[VSTART] == ldisc_defaults.cc[VSTART];
}

void ldisc_set_termios(struct ldisc *ld, const struct abi_termios *termios)
{
	struct abi_termios old = ld->termios;

	ld->termios = *termios;
	if ((old.lflag ^ termios->lflag) & (ICANON | EXTPROC))
		change_mode(ld);
	if (!(termios->iflag & IXON))
		ldisc_set_stopped(ld, false);
	if (has_standard_flow(&old) != has_standard_flow(termios)) {
		ld->news &= (uint8_t) ~(TIOCPKT_DOSTOP | TIOCPKT_NOSTOP);
		ld->news |= has_standard_flow(termios) ? TIOCPKT_DOSTOP : TIOCPKT_NOSTOP;
	}
	if ((old.lflag | termios->lflag) & EXTPROC)
		ld->news |= TIOCPKT_IOCTL;
	drain_backlog(ld);
}

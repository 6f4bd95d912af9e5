/* Getting and setting a terminal's termios, in each of its three layouts, and its window. */
#include <signal.h>

#include "lib/log.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/kernel/copy.h"

static const uint32_t speeds[] = { 0,   50,   75,   110,  134,  150,  200,   300,
				   600, 1200, 1800, 2400, 4800, 9600, 19200, 38400 };
static const uint32_t high_speeds[] = { 0,       57600,   115200,  230400,  460800,  500000,
					576000,  921600,  1000000, 1152000, 1500000, 2000000,
					2500000, 3000000, 3500000, 4000000 };

static uint32_t speed_of(uint32_t code, uint32_t other)
{
	if (code == BOTHER)
		return other;
	return code & CBAUDEX ? high_speeds[code & ~CBAUDEX] : speeds[code];
}

/* There is no wire: speeds are only remembered, and characters always have eight bits. */
static void apply(struct tty *tty, struct abi_termios termios)
{
	uint32_t input_code = termios.cflag >> IBSHIFT & CBAUD;

	termios.ospeed = speed_of(termios.cflag & CBAUD, termios.ospeed);
	termios.ispeed = input_code == B0 ? termios.ospeed : speed_of(input_code, termios.ispeed);
	termios.cflag = (termios.cflag & ~(uint32_t)PARENB) | CS8 | CREAD;
	ldisc_set_termios(&tty->ldisc, &termios);
	if (ldisc_has_input(&tty->ldisc))
		waitq_wake(&tty->waitq, POLL_READABLE);
	tty_changed(tty);
}

static int termios_out(const struct tty_request *r, size_t size)
{
	struct abi_termios termios = r->tty->ldisc.termios;

	return copy_out(r->task, r->arg, &termios, size);
}

static int termio_out(const struct tty_request *r)
{
	const struct abi_termios *from = &r->tty->ldisc.termios;
	struct abi_termio termio = { (uint16_t)from->iflag, (uint16_t)from->oflag,
				     (uint16_t)from->cflag, (uint16_t)from->lflag, from->line };

	memcpy(termio.cc, from->cc, sizeof(termio.cc));
	return COPY_OUT(r->task, r->arg, &termio);
}

/* Each of these overwrites the part of `termios` that its layout has. */
static int termios1_in(const struct tty_request *r, struct abi_termios *termios)
{
	return copy_in(r->task, termios, r->arg, ABI_TERMIOS1_SIZE);
}

static int termios2_in(const struct tty_request *r, struct abi_termios *termios)
{
	return COPY_IN(r->task, termios, r->arg);
}

static void set_low_half(uint32_t *flags, uint16_t half)
{
	*flags = (*flags & ~(uint32_t)UINT16_MAX) | half;
}

static int termio_in(const struct tty_request *r, struct abi_termios *termios)
{
	struct abi_termio termio;

	TRY(COPY_IN(r->task, &termio, r->arg));
	set_low_half(&termios->iflag, termio.iflag);
	set_low_half(&termios->oflag, termio.oflag);
	set_low_half(&termios->cflag, termio.cflag);
	set_low_half(&termios->lflag, termio.lflag);
	termios->line = termio.line;
	memcpy(termios->cc, termio.cc, sizeof(termio.cc));
	return 0;
}

/* Output is processed as it is written, so there is never any to drain first. */
static int set_termios(const struct tty_request *r,
		       int (*read_in)(const struct tty_request *r, struct abi_termios *termios),
		       bool flush)
{
	struct abi_termios termios = r->tty->ldisc.termios;

	TRY(tty_check_foreground(r->tty, SIGTTOU));
	TRY(read_in(r, &termios));
	if (flush)
		ldisc_flush_input(&r->tty->ldisc);
	apply(r->tty, termios);
	return 0;
}

static int set_soft_carrier(const struct tty_request *r)
{
	uint32_t on;

	TRY(COPY_IN(r->task, &on, r->arg));
	r->tty->ldisc.termios.cflag &= ~(uint32_t)CLOCAL;
	r->tty->ldisc.termios.cflag |= on ? CLOCAL : 0;
	return 0;
}

static int set_window(const struct tty_request *r)
{
	struct abi_winsize window;

	TRY(COPY_IN(r->task, &window, r->arg));
	tty_resize(r->tty, window);
	return 0;
}

long tty_settings_ioctl(const struct tty_request *r)
{
	struct abi_winsize window = r->tty->window;

	switch (r->number) {
	case TCGETA:
		return termio_out(r);
	case TCGETS:
		return termios_out(r, ABI_TERMIOS1_SIZE);
	case TCGETS2:
		return termios_out(r, sizeof(struct abi_termios));
	case TCSETA:
	case TCSETAW:
	case TCSETAF:
		return set_termios(r, termio_in, r->number == TCSETAF);
	case TCSETS:
	case TCSETSW:
	case TCSETSF:
		return set_termios(r, termios1_in, r->number == TCSETSF);
	case TCSETS2:
	case TCSETSW2:
	case TCSETSF2:
		return set_termios(r, termios2_in, r->number == TCSETSF2);
	case TIOCGLCKTRMIOS:
		return copy_zeroes_out(r->task, r->arg, ABI_TERMIOS1_SIZE);
	case TIOCSLCKTRMIOS:
		log_unsupported("locking a terminal's settings");
		return -EPERM;
	case TIOCGSOFTCAR:
		return tty_reply(r, !!(r->tty->ldisc.termios.cflag & CLOCAL));
	case TIOCSSOFTCAR:
		return set_soft_carrier(r);
	case TIOCGWINSZ:
		return COPY_OUT(r->task, r->arg, &window);
	case TIOCSWINSZ:
		return set_window(r);
	default:
		return -ENOTTY;
	}
}

/* The requests on a terminal that concern neither its settings nor job control. */
#include <linux/tty.h>

#include "lib/log.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"

int tty_reply(const struct tty_request *r, int64_t value)
{
	int32_t reply = (int32_t)value;

	return COPY_OUT(r->task, r->arg, &reply);
}

/* A device's file is nobody's controlling terminal. */
static int check_foreground(const struct tty_request *r)
{
	return r->from_device ? 0 : tty_check_foreground(r->tty, SIGTTOU);
}

static int flush(const struct tty_request *r)
{
	TRY(check_foreground(r));
	if (r->arg.addr > TCIOFLUSH)
		return -EINVAL;
	if (r->arg.addr != TCOFLUSH)
		ldisc_flush_input(&r->tty->ldisc);
	if (r->arg.addr != TCIFLUSH)
		ldisc_flush_output(&r->tty->ldisc);
	tty_changed(r->tty);
	return 0;
}

static int control_flow(const struct tty_request *r)
{
	TRY(check_foreground(r));
	if (r->arg.addr == TCOOFF || r->arg.addr == TCOON)
		ldisc_suspend(&r->tty->ldisc, r->arg.addr == TCOOFF);
	else if (r->arg.addr == TCIOFF || r->arg.addr == TCION)
		ldisc_send_control(&r->tty->ldisc, r->arg.addr == TCIOFF ? VSTOP : VSTART);
	else
		return -EINVAL;
	tty_changed(r->tty);
	return 0;
}

static int set_discipline(const struct tty_request *r)
{
	int32_t discipline;

	TRY(check_foreground(r));
	TRY(COPY_IN(r->task, &discipline, r->arg));
	if (discipline == N_TTY)
		return 0;
	log_unsupported("line disciplines other than N_TTY");
	return -EINVAL;
}

/* As with dev.tty.legacy_tiocsti off: a program cannot type for the shell that started it. */
static int fake_input(const struct tty_request *r)
{
	uint8_t c;

	if (!cred_capable(r->task->cred, CAP_SYS_ADMIN))
		return -EIO;
	TRY(COPY_IN(r->task, &c, r->arg));
	IGNORE(ldisc_receive(&r->tty->ldisc, &c, 1));
	tty_changed(r->tty);
	return 0;
}

static int hang_up(const struct tty_request *r)
{
	if (!cred_capable(r->task->cred, CAP_SYS_ADMIN))
		return -EPERM;
	tty_hang_up(r->tty);
	return 0;
}

static long delegate(const struct tty_request *r)
{
	long result = tty_settings_ioctl(r);

	return result == -ENOTTY ? tty_job_ioctl(r) : result;
}

long tty_ioctl(const struct tty_request *r)
{
	switch (r->number) {
	case FIONREAD:
		return tty_reply(r, (int64_t)ldisc_readable(&r->tty->ldisc));
	case TIOCOUTQ: /* the device has whatever was written */
		return tty_reply(r, 0);
	case TCSBRK: /* so there is nothing to drain, and no line to hold at a break */
	case TCSBRKP:
	case TIOCSBRK:
	case TIOCCBRK:
		return check_foreground(r);
	case TCFLSH:
		return flush(r);
	case TCXONC:
		return control_flow(r);
	case TIOCEXCL:
	case TIOCNXCL:
		r->tty->exclusive = r->number == TIOCEXCL;
		return 0;
	case TIOCGEXCL:
		return tty_reply(r, r->tty->exclusive);
	case TIOCGETD:
		return tty_reply(r, N_TTY);
	case TIOCSETD:
		return set_discipline(r);
	case TIOCGDEV:
		return tty_reply(r, (int64_t)r->tty->control.device);
	case TIOCSTI:
		return fake_input(r);
	case TIOCVHANGUP:
		return hang_up(r);
	default:
		return delegate(r);
	}
}

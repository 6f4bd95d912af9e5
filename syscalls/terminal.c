/* Terminals. All else about them is an ioctl. */
#include "sentry/fs/tty/tty.h"
#include "sentry/kernel/task.h"
#include "syscalls/syscall.h"

SYSCALL(vhangup)
{
	if (!cred_capable(t->cred, CAP_SYS_TTY_CONFIG))
		return -EPERM;
	if (tty_controlling(t)) {
		SCOPED(tty) struct tty *tty = tty_get(tty_controlling(t));

		tty_hang_up(tty);
	}
	return 0;
}

/* The host calls of the process that stands in for an `exec`. */
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/rules.h"

static const struct host_rule rows[] = {
	{ SYS_poll, "wait for a signal or for the process to exit" },
	{ SYS_restart_syscall, "wait on after being stopped and continued" },
	{ SYS_read, "take a signal, the exit status, or what is to be relayed" },
	{ SYS_write, "relay between the caller and the process's terminal" },
	{ SYS_ioctl, "save the settings of the caller's terminal", { INT_IS(1, TCGETS) } },
	{ SYS_ioctl, "make the caller's terminal raw, and restore it", { INT_IS(1, TCSETS) } },
	{ SYS_ioctl, "read the size of the caller's terminal", { INT_IS(1, TIOCGWINSZ) } },
	{ SYS_ioctl, "resize the process's terminal", { INT_IS(1, TIOCSWINSZ) } },
	{ SYS_close, "let go of the terminal" },
	{ SYS_sendmsg, "pass a signal on to the Sentry", { INT_IS(2, MSG_NOSIGNAL) } },
	{ SYS_pread64, "learn for a report whether memory ran out" },
	{ SYS_ftruncate, "empty the report before writing it", { ARG_IS(1, 0) } },
	{ SYS_clock_gettime, "time the process for it, where the vDSO cannot" },
	{ SYS_exit_group, "exit with the guest's status" },
};

const struct host_rules host_rules = { rows, ARRAY_SIZE(rows) };

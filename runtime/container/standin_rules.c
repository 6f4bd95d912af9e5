/* The host calls of the process that stands in for an `exec`. It holds two descriptors. */
#include <sys/socket.h>

#include "lib/rules.h"

static const struct host_rule rows[] = {
	{ SYS_poll, "wait for a signal or for the process to exit" },
	{ SYS_restart_syscall, "wait on after being stopped and continued" },
	{ SYS_read, "take a signal, or the exit status" },
	{ SYS_sendmsg, "pass a signal on to the Sentry", { INT_IS(2, MSG_NOSIGNAL) } },
	{ SYS_exit_group, "exit with the guest's status" },
};

const struct host_rules host_rules = { rows, ARRAY_SIZE(rows) };

/* The host calls of the process that reads secrets for the broker. */
#include <sys/socket.h>

#include "lib/rules.h"

static const struct host_rule rows[] = {
	{ SYS_read, "learn which secret is wanted, and read its file" },
	{ SYS_openat2, "open that file anew, below the folder that was kept for it" },
	{ SYS_close, "close it" },
	{ SYS_sendmsg, "answer the broker", { INT_IS(2, MSG_NOSIGNAL) } },
	{ SYS_restart_syscall, "carry on after the freezer" },
	{ SYS_exit_group, "end with the broker" },
};

const struct host_rules host_rules = { rows, ARRAY_SIZE(rows) };

/* The host calls of the process that puts the caller's terminal right. */
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/rules.h"

static const struct host_rule rows[] = {
	{ SYS_sendmsg, "say that it is confined", { INT_IS(2, MSG_NOSIGNAL) } },
	{ SYS_read, "learn the settings, and that the caller has gone" },
	{ SYS_ioctl, "put the settings back", { INT_IS(0, 0), INT_IS(1, TCSETS) } },
	{ SYS_exit_group, "exit after that" },
};

const struct host_rules host_rules = { rows, ARRAY_SIZE(rows) };

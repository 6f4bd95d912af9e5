/* The host calls of the process that removes a deleted container's cgroups. */
#include <fcntl.h>
#include <sys/socket.h>

#include "lib/rules.h"

static const struct host_rule rows[] = {
	{ SYS_sendmsg, "say that it is confined", { INT_IS(2, MSG_NOSIGNAL) } },
	{ SYS_poll, "wait for the last process to leave" },
	{ SYS_restart_syscall, "wait on after being stopped and continued" },
	{ SYS_newfstatat, "see whether a cgroup is still there" },
	{ SYS_unlinkat, "remove a cgroup", { INT_IS(2, AT_REMOVEDIR) } },
	{ SYS_exit_group, "exit after that" },
};

const struct host_rules host_rules = { rows, ARRAY_SIZE(rows) };

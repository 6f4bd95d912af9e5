/* The host calls of the keeper of a detached sandbox. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "lib/rules.h"

static const struct host_rule rows[] = {
	{ SYS_poll, "wait for output, an `attach`, the exit status or the end of the time" },
	{ SYS_restart_syscall, "wait on after being stopped and continued" },
	{ SYS_read, "take output, or the exit status" },
	{ SYS_write, "keep output and the exit status, and thaw a paused sandbox to end it" },
	{ SYS_lseek, "measure the backlog" },
	{ SYS_fallocate,
	  "drop the start of the backlog",
	  { INT_IS(1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE) } },
	{ SYS_ftruncate, "drop all of it, on a file system without holes", { ARG_IS(1, 0) } },
	{ SYS_accept4, "take the connection of an `attach`" },
	{ SYS_sendmsg,
	  "lend it the streams, and tell the recorder of a timeout",
	  { INT_IS(2, MSG_NOSIGNAL) } },
	{ SYS_close, "drop that connection" },
	{ SYS_pidfd_send_signal, "end the Sentry", { INT_IS(1, SIGKILL) } },
	{ SYS_exit_group, "exit when the sandbox has gone" },
};

const struct host_rules host_rules = { rows, ARRAY_SIZE(rows) };

/* What the guest may ask about the machine, and its names for it. */
#include <sys/personality.h>
#include <sys/random.h>

#include "sentry/kernel/copy.h"
#include "sentry/kernel/system.h"
#include "sentry/kernel/task.h"
#include "sentry/sync/clock.h"
#include "sentry/vfs/cred.h"
#include "syscalls/syscall.h"

/* What programs that cannot read a major version above 2 are told. */
#define RELEASE_AS_2_6 "2.6.72-redoubt"

/* The kernel's log has one line. */
static const char kernel_log[] = "<5>[    0.000000] " KERNEL_BANNER;

enum {
	LOG_LENGTH = sizeof(kernel_log) - 1,
	LOG_BUFFER_SIZE = 4096,
	CONSOLE_LEVEL_MAX = 8,
	RANDOM_CHUNK = 4096,
};

SYSCALL(uname)
{
	struct abi_utsname name = {
		.sysname = KERNEL_NAME,
		.release = KERNEL_RELEASE,
		.version = KERNEL_VERSION,
		.machine = "x86_64",
	};

	memcpy(name.nodename, t->ns->uts->hostname, sizeof(name.nodename));
	memcpy(name.domainname, t->ns->uts->domainname, sizeof(name.domainname));
	if (t->personality & UNAME26)
		strncpy(name.release, RELEASE_AS_2_6, sizeof(name.release));
	if ((t->personality & PER_MASK) == PER_LINUX32)
		strncpy(name.machine, "i686", sizeof(name.machine));
	return COPY_OUT(t, ARG_PTR(0), &name);
}

static int set_name(struct task *t, char name[UTS_NAME_SIZE], gptr src, int len)
{
	char copy[UTS_NAME_SIZE] = "";

	if (!cred_ns_capable(t->cred, t->ns->uts->ns.owner, CAP_SYS_ADMIN))
		return -EPERM;
	if (len < 0 || len >= UTS_NAME_SIZE)
		return -EINVAL;
	TRY(copy_in(t, copy, src, len));
	memcpy(name, copy, sizeof(copy));
	t->ns->uts->renamed = true;
	return 0;
}

SYSCALL(sethostname)
{
	return set_name(t, t->ns->uts->hostname, ARG_PTR(0), ARG_INT(1));
}

SYSCALL(setdomainname)
{
	return set_name(t, t->ns->uts->domainname, ARG_PTR(0), ARG_INT(1));
}

SYSCALL(sysinfo)
{
	struct memory_figures memory;

	TRY(system_memory(t->container, &memory));

	struct abi_sysinfo info = {
		.uptime = (clock_monotonic() + NS_PER_SEC - 1) / NS_PER_SEC,
		.totalram = memory.total,
		.freeram = memory.available - memory.resident.file,
		.procs = (uint16_t)t->container->task_count,
		.mem_unit = 1,
	};

	TRY(system_loads(t->container, info.loads));
	return COPY_OUT(t, ARG_PTR(0), &info);
}

SYSCALL(getrandom)
{
	SCOPED(guest_io) struct guest_io io = { 0 };
	unsigned flags = ARG_UINT(2);
	uint8_t chunk[RANDOM_CHUNK] __attribute__((uninitialized));

	if ((flags & ~(GRND_NONBLOCK | GRND_RANDOM | GRND_INSECURE)) ||
	    ((flags & GRND_RANDOM) && (flags & GRND_INSECURE)))
		return -EINVAL;
	TRY(guest_io_single(&io, t, ARG_PTR(0), MIN(ARG_ULONG(1), MAX_RW_COUNT)));
	while (io.left && !(io.done && (t->sleeper->interrupted || t->sleeper->killed))) {
		size_t len = MIN(io.left, sizeof(chunk));

		random_bytes(chunk, len);
		if (guest_io_write(&io, chunk, len) != (ssize_t)len)
			return io.done ? (long)io.done : -EFAULT;
	}
	return (long)io.done;
}

static int take_log(struct task *t, struct system_state *state, gptr dst, size_t len)
{
	while (state->log_read == LOG_LENGTH)
		TRY(sleep_interruptible(FOREVER));

	const char *text = kernel_log + state->log_read;

	len = MIN(len, LOG_LENGTH - state->log_read);
	state->log_read += len;
	TRY(copy_out(t, dst, text, len));
	return (int)len;
}

/* Apart from SYSLOG_READ, only whole lines are given. */
static int read_log(struct task *t, struct system_state *state, int action, gptr dst, int len)
{
	if (!dst.addr || len < 0)
		return -EINVAL;
	if (!len)
		return 0;
	if (action == SYSLOG_READ)
		return take_log(t, state, dst, len);
	len = state->log_cleared || len < LOG_LENGTH ? 0 : LOG_LENGTH;
	TRY(copy_out(t, dst, kernel_log, len));
	state->log_cleared |= action == SYSLOG_READ_CLEAR;
	return len;
}

SYSCALL(syslog)
{
	struct system_state *state;
	int action = ARG_INT(0), len = ARG_INT(2);

	if (action != SYSLOG_READ_ALL && action != SYSLOG_SIZE_BUFFER &&
	    !cred_capable(t->cred, CAP_SYSLOG))
		return -EPERM;
	TRY(system_state(t->container, &state));
	switch (action) {
	case SYSLOG_READ:
	case SYSLOG_READ_ALL:
	case SYSLOG_READ_CLEAR:
		return read_log(t, state, action, ARG_PTR(1), len);
	case SYSLOG_CLEAR:
		state->log_cleared = true;
		return 0;
	case SYSLOG_SIZE_UNREAD:
		return LOG_LENGTH - (long)state->log_read;
	case SYSLOG_SIZE_BUFFER:
		return LOG_BUFFER_SIZE;
	case SYSLOG_CONSOLE_LEVEL:
		return len >= 1 && len <= CONSOLE_LEVEL_MAX ? 0 : -EINVAL;
	case SYSLOG_CLOSE:
	case SYSLOG_OPEN:
	case SYSLOG_CONSOLE_OFF:
	case SYSLOG_CONSOLE_ON:
		return 0;
	default:
		return -EINVAL;
	}
}

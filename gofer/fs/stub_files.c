#include "gofer/fs/stub_files.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "gofer/fs/node.h"
#include "gofer/message.h"
#include "lib/fd.h"
#include "lib/jail.h"

/* The Sentry and the template that stubs are cloned from come first in the pid namespace. */
enum {
	FIRST_STUB_PID = 3
};

static const struct {
	const char *name;
	int access;
} stub_files[GOFER_STUB_FILES] = {
	[GOFER_STUB_MEM] = { "mem", O_RDWR },
	[GOFER_STUB_STATM] = { "statm", O_RDONLY },
	[GOFER_STUB_PAGEMAP] = { "pagemap", O_RDONLY },
	[GOFER_STUB_SCHEDSTAT] = { "schedstat", O_RDONLY },
	[GOFER_STUB_STAT] = { "stat", O_RDONLY },
	[GOFER_STUB_MAPS] = { "maps", O_RDONLY },
	[GOFER_STUB_SMAPS] = { "smaps", O_RDONLY },
};

extern const struct sock_fprog gofer_filter;

static _Atomic int sandbox_proc = -1;
static int deputy = -1;
static pthread_mutex_t deputy_lock = PTHREAD_MUTEX_INITIALIZER; /* for a request and its reply */

static int open_thread(pid_t pid, pid_t tid)
{
	char path[sizeof("2147483647/task/2147483647")];

	snprintf(path, sizeof(path), "%d/task/%d", pid & INT_MAX, tid & INT_MAX);
	return open_beneath(sandbox_proc, path, O_PATH | O_DIRECTORY, 0);
}

/* /proc/N exists for a thread too, so the number of the process proves nothing. */
static int check_is_stub(pid_t tid)
{
	for (pid_t ours = 1; ours < FIRST_STUB_PID; ours++) {
		SCOPED(fd) int thread = open_thread(ours, tid);

		if (thread != -ENOENT)
			return -EPERM;
	}
	return 0;
}

/*
 * Whoever else enters the pid namespace, as our helper for podman or an operator's nsenter does, is
 * not confined. A stub has the template's root, which is the Sentry's, should the template be gone.
 */
static int check_is_jailed(int thread)
{
	struct statx its, jail;

	TRY(errno_result(statx(thread, "root", 0, STATX_INO | STATX_MNT_ID, &its)));
	if (statx(sandbox_proc, "2/root", 0, STATX_INO | STATX_MNT_ID, &jail) < 0)
		TRY(errno_result(
			statx(sandbox_proc, "1/root", 0, STATX_INO | STATX_MNT_ID, &jail)));
	return its.stx_mnt_id == jail.stx_mnt_id && its.stx_ino == jail.stx_ino ? 0 : -EPERM;
}

int stub_file_check(const struct gofer_stub_file *which)
{
	return which->kind < GOFER_STUB_FILES && which->pid > 0 && which->tid > 0 ? 0 : -EBADMSG;
}

static int open_here(const struct gofer_stub_file *which)
{
	TRY(stub_file_check(which));
	if (sandbox_proc < 0)
		return -ENOENT;
	/* Pinned before the check: if its number is reused meanwhile, the last open fails. */
	SCOPED(fd) int thread = TRY(open_thread(which->pid, which->tid));

	TRY(check_is_stub(which->tid));
	if (which->kind != GOFER_STUB_STATM && which->kind != GOFER_STUB_SCHEDSTAT)
		TRY(check_is_jailed(thread));
	return open_beneath(thread, stub_files[which->kind].name, stub_files[which->kind].access,
			    0);
}

static int ask_deputy(const struct gofer_stub_file *which)
{
	int32_t status = -EIO;
	int fd;

	TRY(message_send(deputy, which, sizeof(*which), NULL, 0));
	TRY(message_receive(deputy, &status, sizeof(status), &fd));
	return fd >= 0 ? fd : status;
}

int stub_file_open(const struct gofer_stub_file *which)
{
	if (deputy < 0)
		return open_here(which);
	pthread_mutex_lock(&deputy_lock);
	int fd = ask_deputy(which);

	pthread_mutex_unlock(&deputy_lock);
	return fd;
}

int stub_files_use(int proc)
{
	SCOPED(fd) int own = proc;

	if (deputy >= 0)
		return gofer_send_proc(deputy, own);
	sandbox_proc = fd_move(&own);
	return 0;
}

static int answer_gofer(int socket)
{
	struct gofer_stub_file which = { 0 };
	SCOPED(fd) int stray = -1;

	TRY(message_receive(socket, &which, sizeof(which), &stray));
	SCOPED(fd) int fd = open_here(&which);

	return message_send_opened(socket, fd, -EIO);
}

static int serve_as_deputy(int socket)
{
	char nothing;
	int proc;

	TRY(errno_result(socket ? close_range(0, socket - 1, 0) : 0));
	TRY(errno_result(close_range(socket + 1, UINT_MAX, 0)));
	TRY(errno_result(prctl(PR_SET_NAME, "redoubt-deputy")));
	TRY(jail_install_filter(&gofer_filter));
	TRY(message_receive(socket, &nothing, sizeof(nothing), &proc));
	sandbox_proc = proc;
	for (;;)
		TRY(answer_gofer(socket));
}

int stub_files_fork_deputy(void)
{
	int ends[2];

	TRY(errno_result(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)));
	SCOPED(fd) int ours = ends[0];
	SCOPED(fd) int theirs = ends[1];

	if (!TRY(errno_result(fork())))
		_exit(serve_as_deputy(theirs) == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE);
	deputy = fd_move(&ours);
	return 0;
}

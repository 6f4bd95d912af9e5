/* Requests for files outside the exports: those of the stores, and those that describe a stub. */
#include <fcntl.h>
#include <stdio.h>

#include "gofer/fs/request.h"
#include "lib/fd.h"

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
};

int serve_store_file(struct request *r)
{
	if (r->index >= r->config->store_count)
		return -EBADMSG;
	TRY(request_parsed(r));
	return reply_fd(r, open_beneath(r->config->stores[r->index], ".",
					O_TMPFILE | O_EXCL | O_RDWR, S_IRUSR | S_IWUSR));
}

/* The Sentry gets less than it sent, of a file that nobody can reach by a name. */
int serve_read_only(struct request *r)
{
	struct statx st;

	TRY(request_parsed(r));
	TRY(describe(r->received_fd, &st));
	int flags = (int)TRY(errno_result(fcntl(r->received_fd, F_GETFL)));

	if (!S_ISREG(st.stx_mode) || st.stx_nlink || (flags & O_ACCMODE) != O_RDWR)
		return -EACCES;
	return reply_fd(r, reopen(r->received_fd, O_RDONLY));
}

static int open_thread(int proc, pid_t pid, pid_t tid)
{
	char path[sizeof("2147483647/task/2147483647")];

	snprintf(path, sizeof(path), "%d/task/%d", pid & INT_MAX, tid & INT_MAX);
	return open_beneath(proc, path, O_PATH | O_DIRECTORY, 0);
}

/* /proc/N exists for a thread too, so the number of the process proves nothing. */
static int check_is_stub(int proc, pid_t tid)
{
	for (pid_t ours = 1; ours < FIRST_STUB_PID; ours++) {
		SCOPED(fd) int thread = open_thread(proc, ours, tid);

		if (thread != -ENOENT)
			return -EPERM;
	}
	return 0;
}

int serve_stub_file(struct request *r)
{
	struct gofer_stub_file which;

	TRY(READ(&r->args, &which));
	if (which.kind >= GOFER_STUB_FILES || which.pid <= 0 || which.tid <= 0)
		return -EBADMSG;
	TRY(request_parsed(r));
	if (r->proc < 0)
		return -ENOENT;
	/* Pinned before the check: if its number is reused meanwhile, the last open fails. */
	SCOPED(fd) int thread = TRY(open_thread(r->proc, which.pid, which.tid));

	TRY(check_is_stub(r->proc, which.tid));
	return reply_fd(r, open_beneath(thread, stub_files[which.kind].name,
					stub_files[which.kind].access, 0));
}

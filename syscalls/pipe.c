/* Pipes, and files in memory. */
#include "sentry/fs/pipe.h"

#include <linux/memfd.h>

#include "lib/log.h"
#include "sentry/fs/tmpfs.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "syscalls/path.h"

#define O_NOTIFICATION_PIPE O_EXCL

/* The descriptors only come into being once the guest has been told their numbers. */
static int ends_out(struct task *t, gptr dst, struct file *ends[2], bool cloexec)
{
	uint64_t limit = task_rlimit(t, RLIMIT_NOFILE);
	int32_t fds[2] = { TRY(fd_reserve(t->files, 0, limit)) };

	fds[1] = fd_reserve(t->files, 0, limit);
	int error = fds[1] < 0 ? fds[1] : copy_out(t, dst, fds, sizeof(fds));

	for (int i = 0; i < 2; i++) {
		if (!error)
			fd_install(t->files, fds[i], ends[i], cloexec);
		else if (fds[i] >= 0)
			fd_unreserve(t->files, fds[i]);
	}
	return error;
}

static int create_pipe(struct task *t, gptr dst, unsigned flags)
{
	struct file *ends[2];

	if (flags & ~(O_CLOEXEC | O_NONBLOCK | O_DIRECT | O_NOTIFICATION_PIPE))
		return -EINVAL;
	if (flags & O_NOTIFICATION_PIPE) {
		log_unsupported("notification pipes");
		return -ENOPKG;
	}
	TRY(pipe_create(flags & ~O_CLOEXEC, t->cred, ends));
	int result = ends_out(t, dst, ends, flags & O_CLOEXEC);

	file_put(ends[0]);
	file_put(ends[1]);
	return result;
}

SYSCALL(pipe)
{
	return create_pipe(t, ARG_PTR(0), 0);
}

SYSCALL(pipe2)
{
	return create_pipe(t, ARG_PTR(0), ARG_UINT(1));
}

static int check_memfd_flags(unsigned flags)
{
	const unsigned either = MFD_EXEC | MFD_NOEXEC_SEAL;
	unsigned known = MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_HUGETLB | either;

	if (flags & MFD_HUGETLB)
		known |= (unsigned)MFD_HUGE_MASK << MFD_HUGE_SHIFT;
	return flags & ~known || (flags & either) == either ? -EINVAL : 0;
}

SYSCALL(memfd_create)
{
	SCOPED(file) struct file *f = NULL;
	char name[MEMFD_NAME_MAX + 1];

	TRY(check_memfd_flags(ARG_UINT(1)));
	ssize_t len = copy_string_in(t, name, sizeof(name), ARG_PTR(0));

	TRY(len == -ENAMETOOLONG ? -EINVAL : len);
	if (ARG_UINT(1) & MFD_HUGETLB) {
		log_unsupported("memfd_create with huge pages");
		return -ENODEV;
	}
	TRY(memfd_open(name, ARG_UINT(1), t->cred, &f));
	return file_out(t, f, ARG_UINT(1) & MFD_CLOEXEC);
}

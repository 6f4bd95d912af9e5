#include "sentry/kernel/exec.h"

#include <fcntl.h>

#include "sentry/kernel/copy.h"
#include "syscalls/syscall.h"

static int execute(struct task *t, int dirfd, gptr path, gptr argv, gptr envp, int flags)
{
	char text[PATH_MAX];

	TRY(copy_path_in(t, text, path));
	return exec_from_guest(t, dirfd, text, argv, envp, flags);
}

SYSCALL(execve)
{
	return execute(t, AT_FDCWD, ARG_PTR(0), ARG_PTR(1), ARG_PTR(2), 0);
}

SYSCALL(execveat)
{
	return execute(t, ARG_INT(0), ARG_PTR(1), ARG_PTR(2), ARG_PTR(3), ARG_INT(4));
}

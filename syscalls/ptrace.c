#include "sentry/kernel/ptrace.h"

#include "syscalls/syscall.h"

SYSCALL(ptrace)
{
	return ptrace_request(t, ARG_LONG(0), ARG_INT(1), ARG_ULONG(2), ARG_ULONG(3));
}

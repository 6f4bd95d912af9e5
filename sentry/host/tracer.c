#include "sentry/host/tracer.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "sentry/host/insist.h"

static int request(enum __ptrace_request what, pid_t tid, uint64_t address, const void *data)
{
	return (int)errno_result(ptrace(what, tid, (void *)address, data));
}

int host_trace_attach(pid_t tid)
{
	TRY(request(PTRACE_SEIZE, tid, 0, (void *)PTRACE_O_TRACESYSGOOD));
	return request(PTRACE_INTERRUPT, tid, 0, NULL);
}

int host_trace_detach(pid_t tid)
{
	return request(PTRACE_DETACH, tid, 0, NULL);
}

int host_trace_resume(pid_t tid, bool emulate)
{
	return request(emulate ? PTRACE_SYSEMU : PTRACE_CONT, tid, 0, NULL);
}

/* Without WEXITED a dead thread is an error, and is left for the reaper. */
int host_trace_wait(pid_t tid)
{
	const int flags = WSTOPPED | __WALL | __WNOTHREAD;
	siginfo_t info;

	if (INSIST("waitid", waitid(P_PID, (id_t)tid, &info, flags), ECHILD, EINVAL) < 0)
		return -ESRCH;
	return info.si_status;
}

int host_trace_get_regs(pid_t tid, void *regs)
{
	return request(PTRACE_GETREGS, tid, 0, regs);
}

int host_trace_set_regs(pid_t tid, const void *regs)
{
	return request(PTRACE_SETREGS, tid, 0, regs);
}

ssize_t host_trace_get_fpu(pid_t tid, void *state, size_t room)
{
	struct iovec set = { state, room };

	TRY(request(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &set));
	return (ssize_t)set.iov_len;
}

int host_trace_set_fpu(pid_t tid, const void *state, size_t size)
{
	return request(PTRACE_SETREGSET, tid, NT_X86_XSTATE,
		       &(struct iovec){ (void *)state, size });
}

int host_trace_signal(pid_t tid, siginfo_t *ret)
{
	return request(PTRACE_GETSIGINFO, tid, 0, ret);
}

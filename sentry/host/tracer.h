/* Tracing a stub's thread, for the ptrace platform. Only the thread that attached may go on. */
#pragma once

#include <signal.h>

#include "lib/base.h"

/* Attaches, and asks the thread to stop. */
MUST_USE int host_trace_attach(pid_t tid);
MUST_USE int host_trace_detach(pid_t tid);

/* With `emulate`, each system call stops the thread and is not run. */
MUST_USE int host_trace_resume(pid_t tid, bool emulate);

enum {
	HOST_STOP_CALL = SIGTRAP | 0x80
};

/* The stop's signal, HOST_STOP_CALL, or a value above both; -ESRCH if the thread is dead. */
MUST_USE int host_trace_wait(pid_t tid);

/* `regs` is a user_regs_struct. */
MUST_USE int host_trace_get_regs(pid_t tid, void *regs);
MUST_USE int host_trace_set_regs(pid_t tid, const void *regs);

/* In XSAVE's standard layout. Getting returns the size, and setting takes no other. */
MUST_USE ssize_t host_trace_get_fpu(pid_t tid, void *state, size_t room);
MUST_USE int host_trace_set_fpu(pid_t tid, const void *state, size_t size);

MUST_USE int host_trace_signal(pid_t tid, siginfo_t *ret);

/* Tasks as arguments, for the handlers of processes, signals and credentials. */
#pragma once

#include "sentry/kernel/copy.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/cred.h"
#include "syscalls/syscall.h"

/* Declares a scoped `struct task *` for a number, with 0 for the caller, or returns -ESRCH. */
#define TASK_ARG(variable, nr)                                                                     \
	SCOPED(task) struct task *variable = task_find_or_self(t, nr);                             \
	if (!variable)                                                                             \
	return -ESRCH

/* COPY_OUT() to a pointer that the guest may leave null. */
#define COPY_OUT_OPTIONAL(t, dst, src) ((dst).addr ? COPY_OUT(t, dst, src) : 0)

/* Only to itself may a task send a siginfo that claims to be from kill(2) or the kernel. */
static inline bool siginfo_is_forged(const struct abi_siginfo *info)
{
	return info->code >= 0 || info->code == SI_TKILL;
}

/* 0 if `signal` is one, or is 0, and `t` may send it. */
MUST_USE int signal_check(struct task *t, struct task *target, int signal);

/* The options of prctl(2) that concern capabilities; -ENOSYS for any other. */
long prctl_capabilities(struct task *t, const struct sys_args *args);

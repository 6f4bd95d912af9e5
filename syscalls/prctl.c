/* The odds and ends of a task's state: prctl(2), arch_prctl(2) and personality(2). */
#include <asm/prctl.h>
#include <linux/prctl.h>

#include "lib/log.h"
#include "sentry/kernel/run.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/mm/mm.h"
#include "syscalls/process.h"

enum {
	ABI_PR_GET_AUXV = 0x41555856,
	PRCTL_ARGS = 5,
};

#define PERSONALITY_QUERY UINT32_MAX

/* Whether an argument from `first` on is not 0. */
static bool has_extra(const struct sys_args *args, int first)
{
	for (int i = first; i < PRCTL_ARGS; i++)
		if (ARG_ULONG(i))
			return true;
	return false;
}

static int int_out(struct task *t, gptr dst, int value)
{
	return COPY_OUT(t, dst, &value);
}

static int set_name(struct task *t, gptr src)
{
	char name[TASK_COMM_SIZE] = "";

	if (copy_string_in(t, name, sizeof(name) - 1, src) == -EFAULT)
		return -EFAULT;
	task_set_comm(t, name);
	return 0;
}

static long get_auxv(struct task *t, gptr dst, size_t size)
{
	const struct mm_program *program = mm_program(t->mm);

	TRY(copy_out(t, dst, program->auxv, MIN(size, sizeof(program->auxv))));
	return sizeof(program->auxv);
}

/* Each of these two gives -ENOSYS for an option that is not among its own. */
static long get_option(struct task *t, const struct sys_args *args)
{
	switch (ARG_INT(0)) {
	case PR_GET_PDEATHSIG:
		return int_out(t, ARG_PTR(1), t->parent_death_signal);
	case PR_GET_DUMPABLE:
		return mm_program(t->mm)->dumpable;
	case PR_GET_NAME:
		return COPY_OUT(t, ARG_PTR(1), &t->comm);
	case PR_GET_SECCOMP:
		return seccomp_mode(t);
	case PR_GET_TIMING:
		return PR_TIMING_STATISTICAL;
	case PR_GET_TSC:
		return int_out(t, ARG_PTR(1), PR_TSC_ENABLE);
	case PR_GET_TIMERSLACK:
		return task_literal_result(t, (long)t->sched.timer_slack);
	case PR_GET_CHILD_SUBREAPER:
		return int_out(t, ARG_PTR(1), t->process->is_subreaper);
	case PR_GET_NO_NEW_PRIVS:
		return has_extra(args, 1) ? -EINVAL : t->no_new_privs;
	case PR_GET_TID_ADDRESS:
		return COPY_OUT(t, ARG_PTR(1), &t->futex.clear_child_tid);
	case PR_GET_THP_DISABLE:
		return has_extra(args, 1) ? -EINVAL : t->process->thp_disabled;
	case ABI_PR_GET_AUXV:
		return has_extra(args, 3) ? -EINVAL : get_auxv(t, ARG_PTR(1), ARG_ULONG(2));
	default:
		return -ENOSYS;
	}
}

static long set_option(struct task *t, const struct sys_args *args)
{
	uint64_t value = ARG_ULONG(1);

	switch (ARG_INT(0)) {
	case PR_SET_PDEATHSIG:
		if (value > SIGNAL_MAX)
			return -EINVAL;
		t->parent_death_signal = (int)value;
		return 0;
	case PR_SET_DUMPABLE:
		if (value > 1)
			return -EINVAL;
		mm_program(t->mm)->dumpable = (int)value;
		return 0;
	case PR_SET_NAME:
		return set_name(t, ARG_PTR(1));
	case PR_SET_SECCOMP:
		return seccomp_prctl_set(t, value, ARG_PTR(2));
	case PR_SET_TSC:
		return value == PR_TSC_ENABLE ? 0 : -ENOSYS;
	case PR_SET_TIMING:
		return value == PR_TIMING_STATISTICAL ? 0 : -EINVAL;
	case PR_SET_TIMERSLACK:
		t->sched.timer_slack = value ?: t->sched.default_timer_slack;
		return 0;
	case PR_SET_CHILD_SUBREAPER:
		t->process->is_subreaper = value;
		return 0;
	case PR_SET_NO_NEW_PRIVS:
		if (value != 1 || has_extra(args, 2))
			return -EINVAL;
		t->no_new_privs = true;
		return 0;
	case PR_SET_THP_DISABLE:
		if (has_extra(args, 2))
			return -EINVAL;
		t->process->thp_disabled = value;
		return 0;
	default:
		return -ENOSYS;
	}
}

SYSCALL(prctl)
{
	static sys_fn *const parts[] = { get_option, set_option, prctl_capabilities };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		long result = parts[i](t, args);

		if (result != -ENOSYS)
			return result;
	}
	if (ARG_INT(0) == PR_SET_MM && !cred_capable(t->cred, CAP_SYS_RESOURCE))
		return -EPERM;
	log_unsupported("prctl option %#x", ARG_UINT(0));
	return -EINVAL;
}

static int set_base(uint64_t *base, uint64_t address)
{
	if (address >= USER_ADDRESS_LIMIT)
		return -EPERM;
	*base = address;
	return 0;
}

static int word_out(struct task *t, gptr dst, uint64_t value)
{
	return COPY_OUT(t, dst, &value);
}

SYSCALL(arch_prctl)
{
	struct regs *regs = context_regs(t->context);

	switch (ARG_INT(0)) {
	case ARCH_SET_FS:
		return set_base(&regs->fs_base, ARG_ULONG(1));
	case ARCH_SET_GS:
		return set_base(&regs->gs_base, ARG_ULONG(1));
	case ARCH_GET_FS:
		return word_out(t, ARG_PTR(1), regs->fs_base);
	case ARCH_GET_GS:
		return word_out(t, ARG_PTR(1), regs->gs_base);
	case ARCH_GET_CPUID:
		return 1;
	case ARCH_SET_CPUID:
		return -ENODEV;
	case ARCH_GET_XCOMP_SUPP:
	case ARCH_GET_XCOMP_PERM:
		return word_out(t, ARG_PTR(1), fpu_features());
	case ARCH_REQ_XCOMP_PERM:
		return -EOPNOTSUPP;
	default:
		return -EINVAL;
	}
}

SYSCALL(personality)
{
	uint32_t old = t->personality;

	if (ARG_UINT(0) != PERSONALITY_QUERY)
		t->personality = ARG_UINT(0);
	return old;
}

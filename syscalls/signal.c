/* Signals: actions, masks, sending and waiting. */
#include "sentry/kernel/signalfd.h"
#include "syscalls/path.h"
#include "syscalls/process.h"

static int sigset_in(struct task *t, gptr src, uint64_t size, uint64_t *ret)
{
	return size == sizeof(*ret) ? COPY_IN(t, ret, src) : -EINVAL;
}

SYSCALL(rt_sigaction)
{
	struct abi_sigaction action, old;
	int signal = ARG_INT(0);
	bool setting = ARG_ULONG(1);

	if (ARG_ULONG(3) != sizeof(action.mask))
		return -EINVAL;
	if (setting)
		TRY(COPY_IN(t, &action, ARG_PTR(1)));
	if (!signal_valid(signal) || (setting && (SIGNAL_BIT(signal) & SIGNALS_UNBLOCKABLE)))
		return -EINVAL;
	old = t->process->sighand->actions[signal - 1];
	if (setting)
		signal_set_action(t->process, signal, &action);
	return COPY_OUT_OPTIONAL(t, ARG_PTR(2), &old);
}

static int change_mask(struct task *t, int how, gptr src)
{
	uint64_t set;

	TRY(COPY_IN(t, &set, src));
	if (how == SIG_BLOCK)
		set |= signal_mask(t);
	else if (how == SIG_UNBLOCK)
		set = signal_mask(t) & ~set;
	else if (how != SIG_SETMASK)
		return -EINVAL;
	signal_set_mask(t, set);
	return 0;
}

SYSCALL(rt_sigprocmask)
{
	uint64_t old = signal_mask(t);

	if (ARG_ULONG(3) != sizeof(old))
		return -EINVAL;
	if (ARG_ULONG(1))
		TRY(change_mask(t, ARG_INT(0), ARG_PTR(1)));
	return COPY_OUT_OPTIONAL(t, ARG_PTR(2), &old);
}

SYSCALL(rt_sigpending)
{
	uint64_t pending = signal_pending(t) & signal_mask(t);

	if (ARG_ULONG(1) > sizeof(pending))
		return -EINVAL;
	return copy_out(t, ARG_PTR(0), &pending, ARG_ULONG(1));
}

SYSCALL(rt_sigreturn)
{
	return signal_return(t);
}

SYSCALL(sigaltstack)
{
	struct abi_stack stack, old = signal_altstack(t);

	if (ARG_ULONG(0)) {
		TRY(COPY_IN(t, &stack, ARG_PTR(0)));
		TRY(signal_set_altstack(t, &stack));
	}
	return COPY_OUT_OPTIONAL(t, ARG_PTR(1), &old);
}

SYSCALL(pause)
{
	while (!sleep_interruptible(FOREVER))
		continue;
	return -ERESTARTNOHAND;
}

SYSCALL(rt_sigsuspend)
{
	uint64_t mask;

	TRY(sigset_in(t, ARG_PTR(0), ARG_ULONG(1), &mask));
	signal_replace_mask(t, mask);
	return sys_pause(t, args);
}

SYSCALL(rt_sigtimedwait)
{
	struct abi_siginfo info;
	int64_t timeout = FOREVER;
	uint64_t wanted;
	int signal;

	TRY(sigset_in(t, ARG_PTR(0), ARG_ULONG(3), &wanted));
	if (ARG_ULONG(2))
		TRY(timespec_in(t, ARG_PTR(2), &timeout));
	signal = TRY(signal_await(t, wanted, task_deadline(t, timeout), &info));
	TRY(COPY_OUT_OPTIONAL(t, ARG_PTR(1), &info));
	return signal;
}

int signal_check(struct task *t, struct task *target, int signal)
{
	return signal && !signal_valid(signal) ? -EINVAL : signal_permitted(t, target, signal);
}

static int kill_many(struct task *t, pid_t nr, const struct abi_siginfo *info)
{
	struct pid *named = nr ? pid_find(task_pid_ns(t), -nr) : t->process->group->pid;

	if (nr != -1 && (!named || !named->group))
		return -ESRCH;
	if (info->signo && !signal_valid(info->signo))
		return -EINVAL;
	return nr == -1 ? signal_everyone(info, t) : signal_group(named->group, info, t);
}

static int kill_one(struct task *t, pid_t nr, const struct abi_siginfo *info)
{
	TASK_ARG(target, nr);

	TRY(signal_check(t, target, info->signo));
	return signal_process(target->process, info, t);
}

SYSCALL(kill)
{
	const struct abi_siginfo info = { .signo = ARG_INT(1), .code = SI_USER };

	return ARG_INT(0) > 0 ? kill_one(t, ARG_INT(0), &info) : kill_many(t, ARG_INT(0), &info);
}

/* With no `info` it is tkill(2)'s. A `process_nr` of 0 is any. */
static int kill_thread(struct task *t, pid_t process_nr, pid_t nr, int signal,
		       const struct abi_siginfo *info)
{
	TASK_ARG(target, nr);

	if (process_nr && task_sees(t, target->process->pid) != process_nr)
		return -ESRCH;
	TRY(signal_check(t, target, signal));
	if (info)
		return signal_queue(target->process, target, info, t);
	return signal_task(target, &(struct abi_siginfo){ .signo = signal, .code = SI_TKILL }, t);
}

SYSCALL(tkill)
{
	return ARG_INT(0) > 0 ? kill_thread(t, 0, ARG_INT(0), ARG_INT(1), NULL) : -EINVAL;
}

SYSCALL(tgkill)
{
	if (ARG_INT(0) <= 0 || ARG_INT(1) <= 0)
		return -EINVAL;
	return kill_thread(t, ARG_INT(0), ARG_INT(1), ARG_INT(2), NULL);
}

/* A siginfo that the guest made up, for `signal`. */
static int siginfo_in(struct task *t, gptr src, int signal, struct abi_siginfo *ret)
{
	*ret = (struct abi_siginfo){ 0 };
	TRY(copy_in(t, ret, src, ABI_SIGINFO_USED));
	ret->signo = signal;
	return 0;
}

SYSCALL(rt_sigqueueinfo)
{
	SCOPED(task) struct task *target = NULL;
	struct abi_siginfo info;

	TRY(siginfo_in(t, ARG_PTR(2), ARG_INT(1), &info));
	if (siginfo_is_forged(&info) && ARG_INT(0) != task_sees(t, t->pid))
		return -EPERM;
	target = task_find(task_pid_ns(t), ARG_INT(0));
	if (!target)
		return -ESRCH;
	TRY(signal_check(t, target, info.signo));
	return signal_queue(target->process, NULL, &info, t);
}

SYSCALL(rt_tgsigqueueinfo)
{
	struct abi_siginfo info;

	TRY(siginfo_in(t, ARG_PTR(3), ARG_INT(2), &info));
	if (ARG_INT(0) <= 0 || ARG_INT(1) <= 0)
		return -EINVAL;
	if (siginfo_is_forged(&info) && ARG_INT(1) != task_sees(t, t->pid))
		return -EPERM;
	return kill_thread(t, ARG_INT(0), ARG_INT(1), info.signo, &info);
}

static int make_signalfd(struct task *t, const struct sys_args *args, unsigned flags)
{
	SCOPED(file) struct file *f = NULL;
	uint64_t signals;

	TRY(sigset_in(t, ARG_PTR(1), ARG_ULONG(2), &signals));
	if (flags & ~(unsigned)(O_CLOEXEC | O_NONBLOCK))
		return -EINVAL;
	if (ARG_INT(0) != -1) {
		TRY(file_in(t, ARG_INT(0), &f));
		return signalfd_change(f, signals) ?: ARG_INT(0);
	}
	TRY(signalfd_create(t->container, signals, flags & O_NONBLOCK, &f));
	return file_out(t, f, flags & O_CLOEXEC);
}

SYSCALL(signalfd)
{
	return make_signalfd(t, args, 0);
}

SYSCALL(signalfd4)
{
	return make_signalfd(t, args, ARG_UINT(3));
}

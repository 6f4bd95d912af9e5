/* The tracee's side: where it stops, and what it does when it is let go. */
#include <linux/sched.h>

#include "sentry/kernel/internal.h"
#include "sentry/kernel/ptrace_private.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/cred.h"

static bool is_stepping(const struct ptrace *p)
{
	return p->resumed_by == PTRACE_SINGLESTEP || p->resumed_by == PTRACE_SYSEMU_SINGLESTEP;
}

static bool is_emulating(const struct ptrace *p)
{
	return p->resumed_by == PTRACE_SYSEMU || p->resumed_by == PTRACE_SYSEMU_SINGLESTEP;
}

static void hide_trap_flag(struct task *t, struct ptrace *p)
{
	if (p->own_trap_flag)
		context_regs(t->context)->rflags &= ~(uint64_t)RFLAGS_TRAP;
	p->own_trap_flag = false;
}

/* Any order has the results stored that still wait, and the prefetched arguments forgotten. */
static void settle_memory(struct task *t)
{
	IGNORE(context_order(t->context, &(struct map_order){ MEMORY_TOUCH }, 1, NULL));
}

static void show_state(struct task *t, struct ptrace *p)
{
	struct fpu_state fpu;

	settle_memory(t);
	mm_end_patching(t->mm);
	if (context_get_fpu(t->context, &fpu) < 0)
		fpu_reset(&fpu);
	memcpy(p->fpu, fpu.bytes, sizeof(p->fpu));
	hide_trap_flag(t, p);
	p->regs = *context_regs(t->context);
	p->regs_changed = p->fpu_changed = false;
}

static void take_back_state(struct task *t, struct ptrace *p)
{
	struct regs *regs = context_regs(t->context);

	if (p->regs_changed)
		*regs = p->regs;
	if (p->fpu_changed) {
		struct fpu_state fpu;

		memcpy(fpu.bytes, p->fpu, sizeof(p->fpu));
		context_set_fpu(t->context, &fpu);
	}
	p->own_trap_flag = is_stepping(p) && !(regs->rflags & RFLAGS_TRAP);
	if (p->own_trap_flag)
		regs->rflags |= RFLAGS_TRAP;
}

static bool has_news(const struct task *t, const struct ptrace *p)
{
	return p->interrupt || p->in_group_stop != !!t->process->stop_signal;
}

/* Returns the signal that the tracer resumed it with. */
static int stop(struct task *t, struct ptrace *p, const struct ptrace_stop *shown)
{
	show_state(t, p);
	if (!p->tracer || t->sleeper->killed)
		return shown->resume_signal;
	p->stop = *shown;
	p->stopped = true;
	p->interrupt = false;
	ptrace_notify(p);
	waitq_wake(&t->container->rest_changed, ALL_EVENTS);
	while (p->stopped && !(p->listening && has_news(t, p)) && sleep_killable(FOREVER) == 0)
		continue;
	p->interrupt |= p->listening;
	p->stopped = p->listening = p->unreported = false;
	take_back_state(t, p);
	return p->stop.resume_signal;
}

/* A stop that no signal caused. */
static int trap(struct task *t, int status, uint64_t message)
{
	SCOPED(ptrace) struct ptrace *p = ptrace_get(t->ptrace);
	struct ptrace_stop shown = {
		.status = status,
		.has_info = true,
		.info = { .signo = status & INT8_MAX, .code = status },
		.message = message,
	};

	shown.info.sender.pid = task_sees(t, t->pid);
	shown.info.sender.uid = uid_to_guest(t->cred->user_ns, t->cred->uid);
	return stop(t, p, &shown);
}

void ptrace_event_stop(struct task *t, int event, uint64_t message)
{
	if (t->ptrace && ptrace_wants(t->ptrace, event))
		trap(t, event << 8 | SIGTRAP, message);
}

static void call_stop(struct task *t, uint64_t which)
{
	bool marked = t->ptrace->options & PTRACE_O_TRACESYSGOOD;
	int signal = trap(t, marked ? SIGTRAP | SYSGOOD_BIT : SIGTRAP, which);

	if (signal)
		signal_task(t, &(struct abi_siginfo){ .signo = signal, .code = SI_KERNEL }, NULL);
}

/* The tracer may choose another call, or with -1 none. */
static void reread_call(struct task *t, const struct ptrace *p)
{
	if (p->regs_changed)
		t->call = regs_call(&p->regs);
}

/* Whether the call is to be made. */
static bool enter_call(struct task *t, struct ptrace *p)
{
	bool emulated = is_emulating(p);

	context_regs(t->context)->rax = (uint64_t)-ENOSYS;
	if (!emulated && p->resumed_by != PTRACE_SYSCALL)
		return true;
	call_stop(t, PTRACE_EVENTMSG_SYSCALL_ENTRY);
	reread_call(t, p);
	return !emulated && !t->killed && t->call.nr != UINT64_MAX;
}

bool ptrace_seccomp_stop(struct task *t, uint16_t data)
{
	if (!t->ptrace || !ptrace_wants(t->ptrace, PTRACE_EVENT_SECCOMP))
		return false;

	SCOPED(ptrace) struct ptrace *p = ptrace_get(t->ptrace);

	ptrace_event_stop(t, PTRACE_EVENT_SECCOMP, data);
	reread_call(t, p);
	if (t->killed)
		t->call.nr = UINT64_MAX;
	return true;
}

/* Those that the call gave rise to, which come before its exit. */
static void report_events(struct task *t, struct ptrace *p)
{
	int event = p->event;

	p->event = 0;
	if (event)
		ptrace_event_stop(t, event, p->event_message);
	if (!p->vforked)
		return;
	p->vforked = false;
	while (t->vfork_child && sleep_killable(FOREVER) == 0)
		continue;
	ptrace_event_stop(t, PTRACE_EVENT_VFORK_DONE, p->event_message);
}

static void leave_call(struct task *t, const struct ptrace *p)
{
	struct abi_siginfo stepped = { .signo = SIGTRAP, .code = TRAP_BRKPT };

	stepped.fault.address = context_regs(t->context)->rip;
	if (p->resumed_by == PTRACE_SYSCALL)
		call_stop(t, PTRACE_EVENTMSG_SYSCALL_EXIT);
	else if (p->resumed_by == PTRACE_SINGLESTEP)
		signal_force(t, &stepped);
}

long ptrace_dispatch(struct task *t)
{
	SCOPED(ptrace) struct ptrace *p = ptrace_get(t->ptrace);

	if (enter_call(t, p)) {
		long result = task_dispatch(t);

		report_events(t, p);
		if (!t->regs_replaced)
			context_regs(t->context)->rax = (uint64_t)result;
	}
	if (t->ptrace == p && !t->killed)
		leave_call(t, p);
	return (long)context_regs(t->context)->rax;
}

/*
 * Between calls, the registers say whether one is to be restarted: a debugger sets a call aside to
 * run a function, and puts it back later.
 */
static void reread_interrupted_call(struct task *t, const struct ptrace *p)
{
	struct regs *regs = context_regs(t->context);
	bool restarts = (int64_t)regs->orig_rax >= 0 && call_wants_restart((long)regs->rax);

	if (!p->regs_changed)
		return;
	if (restarts && t->call_interrupted)
		t->call = regs_call(regs);
	else if (restarts)
		call_rewind(regs);
	else
		t->call_interrupted = false;
}

static void job_control_stop(struct task *t, struct ptrace *p)
{
	struct process *process = t->process;
	int signal = process->stop_signal;

	p->in_group_stop = t->stopped = signal;
	process_check_stopped(process);
	/* A parent that is also the tracer hears of it once. */
	if (process->parent == p->tracer->process)
		process->stop_unreported = false;
	if (p->seized)
		trap(t, PTRACE_EVENT_STOP << 8 | (signal ?: SIGTRAP), 0);
	else if (signal)
		stop(t, p, &(struct ptrace_stop){ .status = signal });
	t->stopped = false;
}

bool ptrace_attend(struct task *t)
{
	SCOPED(ptrace) struct ptrace *p = ptrace_get(t->ptrace);
	bool entered_handler = p->entered_handler;

	p->entered_handler = p->regs_changed = false;
	if (entered_handler)
		trap(t, SIGTRAP, 0);
	else if (has_news(t, p))
		job_control_stop(t, p);
	else
		return false;
	reread_interrupted_call(t, p);
	return true;
}

/* What acting on the signal will lead to. */
static void foresee(struct task *t, struct ptrace *p, int signal)
{
	uint64_t handler = signal_action(t->process, signal)->handler;

	if (handler == ABI_SIG_DFL && (SIGNAL_BIT(signal) & SIGNALS_STOP)) {
		p->in_group_stop = false;
	} else if (handler > ABI_SIG_IGN && is_stepping(p)) {
		hide_trap_flag(t, p);
		p->entered_handler = true;
	}
}

int ptrace_filter_signal(struct task *t, struct abi_siginfo *info)
{
	SCOPED(ptrace) struct ptrace *p = ptrace_get(t->ptrace);
	struct ptrace_stop shown = { info->signo, true, *info, .resume_signal = info->signo };

	p->stop = shown;

	int signal = stop(t, p, &shown);

	reread_interrupted_call(t, p);
	if (!signal || t->killed)
		return 0;
	*info = p->stop.info;
	if (signal != info->signo) {
		*info = (struct abi_siginfo){ .signo = signal, .code = SI_USER };
		info->sender.pid = p->tracer ? task_sees(t, p->tracer->pid) : 0;
	}
	if (signal_mask(t) & SIGNAL_BIT(signal)) {
		signal_task(t, info, NULL);
		return 0;
	}
	foresee(t, p, signal);
	return signal;
}

static int clone_event(uint64_t flags, int exit_signal)
{
	if (flags & CLONE_VFORK)
		return PTRACE_EVENT_VFORK;
	return exit_signal == SIGCHLD ? PTRACE_EVENT_FORK : PTRACE_EVENT_CLONE;
}

static void trace_child(const struct ptrace *p, struct task *child)
{
	/* A tracer that confines its tracees must not be made to miss one. */
	if (ptrace_attach(p->tracer, child, p->seized, p->options) < 0)
		return signal_process_kernel(child->process, SIGKILL);
	child->ptrace->privileged = p->privileged;
	child->ptrace->interrupt = p->seized;
	if (!p->seized)
		signal_task(child, &(struct abi_siginfo){ .signo = SIGSTOP }, NULL);
}

void ptrace_cloned(struct task *t, struct task *child, uint64_t flags, int exit_signal)
{
	struct ptrace *p = t->ptrace;
	int event = clone_event(flags, exit_signal);

	if (p->own_trap_flag)
		context_regs(child->context)->rflags &= ~(uint64_t)RFLAGS_TRAP;
	p->event = ptrace_wants(p, event) && !(flags & CLONE_UNTRACED) ? event : 0;
	p->event_message = (uint64_t)task_sees(p->tracer, child->pid);
	p->vforked = flags & CLONE_VFORK;
	if (p->event || (flags & CLONE_PTRACE))
		trace_child(p, child);
}

void ptrace_executed(struct task *t, struct task *former_leader)
{
	struct ptrace *p = t->ptrace;

	if (former_leader != t && former_leader->ptrace)
		ptrace_detach(former_leader->ptrace, 0);
	if (!p)
		return;
	context_regs(t->context)->orig_rax = t->call.nr;
	p->own_trap_flag = false;
	p->event = PTRACE_EVENT_EXEC;
	p->event_message = (uint64_t)p->tid;
	p->tid = task_sees(p->tracer, t->pid);
	if (!p->seized && !ptrace_wants(p, PTRACE_EVENT_EXEC))
		signal_self(t, SIGTRAP);
}

/* The tracee's side: where it stops, and what it does when it is let go. */
#include <linux/sched.h>

#include "sentry/kernel/internal.h"
#include "sentry/kernel/ptrace_private.h"
#include "sentry/kernel/seccomp.h"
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

static void show_state(struct task *t, struct ptrace *p)
{
	struct fpu_state fpu;

	context_settle(t->context);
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
static int await_tracer(struct task *t, struct ptrace *p)
{
	while (p->stopped && !(p->listening && has_news(t, p)) && sleep_killable(FOREVER) == 0)
		continue;
	p->interrupt |= p->listening;
	p->stopped = p->listening = p->unreported = false;
	p->phase = PHASE_NONE;
	take_back_state(t, p);
	return p->stop.resume_signal;
}

static int stop(struct task *t, struct ptrace *p, enum ptrace_phase phase,
		const struct ptrace_stop *shown)
{
	show_state(t, p);
	if (!p->tracer || t->sleeper->killed)
		return shown->resume_signal;
	p->stop = *shown;
	p->phase = phase;
	p->stopped = true;
	p->interrupt = false;
	stub_relent(context_stub(t->context));
	process_restrain(t->process);
	ptrace_notify(p);
	waitq_wake(&t->container->rest_changed, ALL_EVENTS);
	return await_tracer(t, p);
}

/* A stop that no signal caused. */
static int trap(struct task *t, enum ptrace_phase phase, int status, uint64_t message)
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
	return stop(t, p, phase, &shown);
}

void ptrace_event_stop(struct task *t, int event, uint64_t message)
{
	if (t->ptrace && ptrace_wants(t->ptrace, event))
		trap(t, event == PTRACE_EVENT_SECCOMP ? PHASE_SECCOMP : PHASE_EVENTS,
		     event << 8 | SIGTRAP, message);
}

static void send_if_any(struct task *t, int signal)
{
	if (signal)
		signal_task(t, &(struct abi_siginfo){ .signo = signal, .code = SI_KERNEL }, NULL);
}

static void call_stop(struct task *t, enum ptrace_phase phase, uint64_t which)
{
	bool marked = t->ptrace->options & PTRACE_O_TRACESYSGOOD;

	send_if_any(t, trap(t, phase, marked ? SIGTRAP | SYSGOOD_BIT : SIGTRAP, which));
}

/* The tracer may choose another call, or with -1 none. */
static void reread_call(struct task *t, const struct ptrace *p)
{
	if (p->regs_changed)
		t->call = regs_call(&p->regs);
}

/* Each says whether the call is to be made. */
static bool after_entry_stop(struct task *t, const struct ptrace *p)
{
	reread_call(t, p);
	return !p->emulated && !t->killed && t->call.nr != UINT64_MAX;
}

static bool enter_call(struct task *t, struct ptrace *p)
{
	p->emulated = is_emulating(p);
	context_regs(t->context)->rax = (uint64_t)-ENOSYS;
	if (!p->emulated && p->resumed_by != PTRACE_SYSCALL)
		return true;
	call_stop(t, PHASE_ENTRY, PTRACE_EVENTMSG_SYSCALL_ENTRY);
	return after_entry_stop(t, p);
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

/* The result waits in the registers, since a snapshot has no tie that its tracer has let go of. */
static void await_vfork_child(struct task *t, struct ptrace *p)
{
	context_regs(t->context)->rax = (uint64_t)p->result;
	p->phase = PHASE_EVENTS;
	while (t->vfork_child && !t->sleeper->killed)
		task_wait_parked(t);
	task_unpark(t);
	p->phase = PHASE_NONE;
	context_regs(t->context)->rax = (uint64_t)-ENOSYS;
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
	await_vfork_child(t, p);
	p->vforked = false;
	ptrace_event_stop(t, PTRACE_EVENT_VFORK_DONE, p->event_message);
}

static void finish_call(struct task *t, struct ptrace *p, long result)
{
	p->result = result;
	report_events(t, p);
	if (!t->regs_replaced)
		context_regs(t->context)->rax = (uint64_t)result;
}

static long leave_call(struct task *t, const struct ptrace *p)
{
	struct abi_siginfo stepped = { .signo = SIGTRAP, .code = TRAP_BRKPT };
	bool traced = t->ptrace == p && !t->killed;

	stepped.fault.address = context_regs(t->context)->rip;
	if (traced && p->resumed_by == PTRACE_SYSCALL)
		call_stop(t, PHASE_EXIT, PTRACE_EVENTMSG_SYSCALL_EXIT);
	else if (traced && p->resumed_by == PTRACE_SINGLESTEP)
		signal_force(t, &stepped);
	return (long)context_regs(t->context)->rax;
}

long ptrace_dispatch(struct task *t)
{
	SCOPED(ptrace) struct ptrace *p = ptrace_get(t->ptrace);

	if (enter_call(t, p))
		finish_call(t, p, task_dispatch(t));
	return leave_call(t, p);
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
		trap(t, PHASE_BETWEEN, PTRACE_EVENT_STOP << 8 | (signal ?: SIGTRAP), 0);
	else if (signal)
		stop(t, p, PHASE_BETWEEN, &(struct ptrace_stop){ .status = signal });
	t->stopped = false;
}

bool ptrace_attend(struct task *t)
{
	SCOPED(ptrace) struct ptrace *p = ptrace_get(t->ptrace);
	bool entered_handler = p->entered_handler;

	p->entered_handler = p->regs_changed = false;
	if (entered_handler)
		trap(t, PHASE_BETWEEN, SIGTRAP, 0);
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

static int after_signal_stop(struct task *t, struct ptrace *p, int signal, struct abi_siginfo *info)
{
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

int ptrace_filter_signal(struct task *t, struct abi_siginfo *info)
{
	SCOPED(ptrace) struct ptrace *p = ptrace_get(t->ptrace);
	struct ptrace_stop shown = { info->signo, true, *info, .resume_signal = info->signo };

	p->stop = shown;
	return after_signal_stop(t, p, stop(t, p, PHASE_SIGNAL, &shown), info);
}

static long carry_on_with_call(struct task *t, struct ptrace *p, enum ptrace_phase phase)
{
	if (phase == PHASE_EXIT)
		return (long)context_regs(t->context)->rax;
	if (phase == PHASE_ENTRY && after_entry_stop(t, p))
		finish_call(t, p, task_dispatch(t));
	if (phase == PHASE_SECCOMP) {
		reread_call(t, p);
		finish_call(t, p, seccomp_after_tracer(t));
	}
	if (phase == PHASE_EVENTS)
		finish_call(t, p, p->result);
	return leave_call(t, p);
}

bool ptrace_carry_on(struct task *t, struct ptrace *p, long *result)
{
	enum ptrace_phase phase = p->phase;
	struct abi_siginfo info;

	if (phase == PHASE_NONE)
		return false;
	int signal = await_tracer(t, p);

	if (phase == PHASE_ENTRY || phase == PHASE_EXIT)
		send_if_any(t, signal);
	if (phase < PHASE_BETWEEN) {
		*result = carry_on_with_call(t, p, phase);
		return true;
	}
	t->stopped = false;
	if (phase == PHASE_BETWEEN)
		reread_interrupted_call(t, p);
	else if (after_signal_stop(t, p, signal, &info))
		signal_act(t, &info);
	return false;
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

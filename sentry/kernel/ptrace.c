/* Making and cutting the tie, letting a tracee run, and waiting for it. */
#include <sys/wait.h>

#include "sentry/kernel/internal.h"
#include "sentry/kernel/memory.h"
#include "sentry/kernel/ptrace_private.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"
#include "sentry/vfs/landlock.h"

#define STOP_STATUS(status) ((status) << 8 | 0x7f)

struct ptrace *ptrace_get(struct ptrace *p)
{
	ref_get(&p->ref);
	return p;
}

void ptrace_put(struct ptrace *p)
{
	if (!ref_put(&p->ref))
		return;
	task_put(p->tracee);
	heap_free(p);
}

struct task *ptrace_tracer(const struct task *t)
{
	return t->ptrace ? t->ptrace->tracer : NULL;
}

bool ptrace_is_stopped(const struct task *t)
{
	return t->ptrace && t->ptrace->stopped;
}

bool ptrace_allows_privilege(const struct task *t)
{
	return !t->ptrace || t->ptrace->privileged;
}

int ptrace_attach(struct task *tracer, struct task *tracee, bool seized, unsigned options)
{
	struct ptrace *p = NEW(struct ptrace);

	if (!p)
		return -ENOMEM;
	ref_init(&p->ref);
	p->tracee = task_get(tracee);
	p->tracer = tracer;
	p->tid = task_sees(tracer, tracee->pid);
	p->seized = seized;
	p->options = options;
	p->resumed_by = PTRACE_CONT;
	LIST_INSERT_HEAD(&tracer->process->tracees, p, link);
	tracee->ptrace = p;
	task_deny_shortcuts(tracee, SHORTCUTS_ALL);
	return 0;
}

static void ptrace_resume(struct ptrace *p, long request, int signal)
{
	p->resumed_by = request;
	if (!p->stopped)
		return;
	p->stop.resume_signal = signal;
	p->stopped = p->listening = p->unreported = false;
	sleeper_wake(p->tracee->sleeper);
}

static bool withholds_exit(const struct ptrace *p)
{
	const struct process *process = p->tracee->process;

	return process->exit_withheld && process->leader == p->tracee;
}

void ptrace_untie(struct ptrace *p)
{
	if (p->tracee->ptrace == p)
		p->tracee->ptrace = NULL;
	p->tracer = NULL;
	LIST_REMOVE(p, link);
	ptrace_put(p);
}

void ptrace_detach(struct ptrace *p, int signal)
{
	SCOPED(ptrace) struct ptrace *held = ptrace_get(p);
	struct task *tracee = p->tracee;

	ptrace_resume(p, PTRACE_CONT, signal);
	ptrace_untie(p);
	if (tracee->state == TASK_ALIVE && tracee->process->stop_signal)
		task_interrupt(tracee);
	if (tracee->process->sigstop_sent)
		process_restrain(tracee->process);
	if (withholds_exit(p))
		process_release_exit(tracee->process);
}

static int wait_status(const struct ptrace *p)
{
	return p->ended ? p->stop.status : STOP_STATUS(p->stop.status);
}

static struct abi_siginfo report_siginfo(const struct ptrace *p)
{
	struct abi_siginfo info = child_siginfo(p->tracee, p->tracer, wait_status(p));

	info.child.pid = p->tid;
	if (!p->ended)
		info.code = CLD_TRAPPED;
	return info;
}

void ptrace_notify(struct ptrace *p)
{
	struct process *tracer = p->tracer->process;
	const struct abi_sigaction *action = signal_action(tracer, SIGCHLD);
	struct abi_siginfo info = report_siginfo(p);

	p->unreported = true;
	info.child.status &= p->ended ? UINT8_MAX : INT8_MAX;
	if (p->ended || (action->handler != ABI_SIG_IGN && !(action->flags & SA_NOCLDSTOP)))
		signal_process(tracer, &info, NULL);
	waitq_wake(&tracer->changed, ALL_EVENTS);
}

static int exit_status_of(const struct task *t)
{
	return t->process->exiting ? t->process->exit_status : t->exit_status;
}

void ptrace_exiting(struct task *t)
{
	struct ptrace *p, *next;

	if (t->ptrace && ptrace_wants(t->ptrace, PTRACE_EVENT_EXIT) &&
	    exit_status_of(t) != SIGKILL) {
		/* Only a further kill ends this stop. */
		t->sleeper->killed = false;
		ptrace_event_stop(t, PTRACE_EVENT_EXIT, (uint64_t)exit_status_of(t));
		t->sleeper->killed = t->killed;
	}
	LIST_FOREACH_SAFE(p, &t->process->tracees, link, next) {
		if (p->tracer != t)
			continue;
		if ((p->options & PTRACE_O_EXITKILL) && !p->ended)
			signal_process_kernel(p->tracee->process, SIGKILL);
		/* A signal that the tracer has not seen is not lost with it. */
		ptrace_detach(p, p->unreported ? p->stop.resume_signal : 0);
	}
}

void ptrace_ended(struct task *t)
{
	struct ptrace *p = MOVE(t->ptrace);

	if (t == t->process->leader && t->process->parent == p->tracer->process)
		return ptrace_detach(p, 0);
	if (t == t->process->leader)
		t->process->exit_withheld = t->process->parent != NULL;
	p->ended = true;
	p->stop.status = exit_status_of(t);
	ptrace_notify(p);
}

static bool is_named(const struct task *t, const struct ptrace *p,
		     const struct wait_request *request)
{
	const struct pgroup *group = p->tracee->process->group;

	if ((request->options & __WNOTHREAD) && p->tracer != t)
		return false;
	switch (request->target) {
	case WAIT_FOR_PID:
		return request->pid ? request->pid == p->tracee->pid : request->nr == p->tid;
	case WAIT_FOR_GROUP:
		return group && group->pid == request->pid;
	default:
		return true;
	}
}

/* Threads are reported before their leader. */
static bool is_to_be_reported(const struct ptrace *p, const struct ptrace *chosen, unsigned options)
{
	if (!p->unreported || (p->ended && !(options & WEXITED)))
		return false;
	return !chosen || p->tracee->pid != p->tracee->process->pid;
}

/* A tracer that has since become the parent is told only once, as the parent. */
static void release_adopted(struct process *tracer)
{
	struct ptrace *p, *next;

	LIST_FOREACH_SAFE(p, &tracer->tracees, link, next)
		if (withholds_exit(p) && p->tracee->process->parent == tracer)
			ptrace_detach(p, 0);
}

int ptrace_wait(struct task *t, const struct wait_request *request, struct wait_report *ret)
{
	struct ptrace *p, *chosen = NULL;
	int result = -ECHILD;

	release_adopted(t->process);
	LIST_FOREACH(p, &t->process->tracees, link) {
		if (!is_named(t, p, request))
			continue;
		result = 0;
		if (is_to_be_reported(p, chosen, request->options))
			chosen = p;
	}
	if (!chosen)
		return result;
	*ret = (struct wait_report){ report_siginfo(chosen), wait_status(chosen) };
	if (request->wants_usage)
		process_usage(chosen->tracee->process, &ret->usage);
	chosen->unreported = request->options & WNOWAIT;
	if (chosen->ended && !chosen->unreported)
		ptrace_detach(chosen, 0);
	return 1;
}

static int check_options(uint64_t options)
{
	if (options & ~(uint64_t)PTRACE_O_MASK)
		return -EINVAL;
	return options & PTRACE_O_SUSPEND_SECCOMP ? -EPERM : 0;
}

static int attach_checked(struct task *tracer, struct task *tracee, const struct task *asker,
			  bool seized, unsigned options)
{
	if (tracee->ptrace || tracee->state != TASK_ALIVE || tracer->state != TASK_ALIVE ||
	    tracer->killed || tracer->process == tracee->process)
		return -EPERM;
	TRY(ptrace_attach(tracer, tracee, seized, options));
	tracee->ptrace->privileged =
		cred_ns_capable(asker->cred, tracee->cred->user_ns, CAP_SYS_PTRACE);
	return 0;
}

static int attach(struct task *t, struct task *tracee, bool seized, uint64_t address, uint64_t data)
{
	if (seized && (address || (data & ~(uint64_t)PTRACE_O_MASK)))
		return -EIO;
	if (seized)
		TRY(check_options(data));
	if (!task_may_inspect(t, tracee, false) || tracee->process == t->process)
		return -EPERM;
	TRY(memory_confine(t, tracee));
	if (!task_may_inspect(t, tracee, false)) /* it may have gained privileges meanwhile */
		return -EPERM;
	TRY(attach_checked(t, tracee, t, seized, seized ? (unsigned)data : 0));
	if (!seized)
		signal_task(tracee, &(struct abi_siginfo){ .signo = SIGSTOP, .code = SI_KERNEL },
			    NULL);
	if (tracee->process->stop_signal)
		task_interrupt(tracee);
	return 0;
}

/* The parent's ids do not matter, but it must gain no capability and leave no Landlock domain. */
static int attach_to_parent(struct task *t)
{
	TRY(memory_confine(t, t));

	struct task *parent = t->process->parent_task;

	if (!parent || !landlock_may_trace(parent->cred, t->cred))
		return -EPERM;

	bool is_peer = parent->cred->user_ns == t->cred->user_ns &&
		       !(t->cred->cap_permitted & ~parent->cred->cap_permitted);

	if (!is_peer && !cred_ns_capable(parent->cred, t->cred->user_ns, CAP_SYS_PTRACE))
		return -EPERM;
	return attach_checked(parent, t, t, false, 0);
}

static int interrupt(struct ptrace *p)
{
	if (!p->seized)
		return -EIO;
	p->interrupt = true;
	task_interrupt(p->tracee);
	return 0;
}

static int listen_for_change(struct ptrace *p)
{
	if (!p->seized || p->stop.status >> 8 != PTRACE_EVENT_STOP)
		return -EIO;
	p->listening = true;
	p->unreported = false;
	sleeper_wake(p->tracee->sleeper);
	return 0;
}

static int let_run(struct ptrace *p, long request, uint64_t signal)
{
	if (signal > SIGNAL_MAX)
		return -EIO;
	if (request == PTRACE_DETACH)
		ptrace_detach(p, (int)signal);
	else
		ptrace_resume(p, request, (int)signal);
	return 0;
}

static long request_of_stopped(struct task *t, struct ptrace *p, long request, uint64_t address,
			       uint64_t data)
{
	switch (request) {
	case PTRACE_CONT:
	case PTRACE_SYSCALL:
	case PTRACE_SINGLESTEP:
	case PTRACE_SYSEMU:
	case PTRACE_SYSEMU_SINGLESTEP:
	case PTRACE_DETACH:
		return let_run(p, request, data);
	case PTRACE_LISTEN:
		return listen_for_change(p);
	case PTRACE_SETOPTIONS:
	case PTRACE_OLDSETOPTIONS:
		TRY(check_options(data));
		p->options = (unsigned)data;
		return 0;
	default:
		return ptrace_inspect(t, p, request, address, GPTR(data));
	}
}

long ptrace_request(struct task *t, long request, pid_t pid, uint64_t address, uint64_t data)
{
	if (request == PTRACE_TRACEME)
		return attach_to_parent(t);

	SCOPED(task) struct task *tracee = task_find(task_pid_ns(t), pid);

	if (tracee && (request == PTRACE_ATTACH || request == PTRACE_SEIZE))
		return attach(t, tracee, request == PTRACE_SEIZE, address, data);
	if (!tracee || ptrace_tracer(tracee) != t)
		return -ESRCH;

	SCOPED(ptrace) struct ptrace *p = ptrace_get(tracee->ptrace);

	if (request == PTRACE_INTERRUPT)
		return interrupt(p);
	if (request == PTRACE_KILL) {
		signal_process_kernel(tracee->process, SIGKILL);
		return 0;
	}
	if (!p->stopped || p->listening || tracee->sleeper->killed)
		return -ESRCH;
	return request_of_stopped(t, p, request, address, data);
}

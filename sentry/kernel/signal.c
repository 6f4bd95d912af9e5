/* Sending signals, and choosing the task that will take each. */
#include "sentry/kernel/internal.h"

#include <poll.h>

#include "sentry/vfs/landlock.h"

/* A signal on its way. */
struct sending {
	struct process *process;
	struct task *thread; /* NULL: any */
	int signal;
	bool privileged; /* from the kernel or an outer pid namespace, so init is not immune */
};

uint64_t signal_pending(const struct task *t)
{
	return t->signals.pending | t->process->signals.pending;
}

uint64_t signals_deliverable(const struct task *t)
{
	return signal_pending(t) & ~signal_mask(t);
}

void signal_publish(struct task *t)
{
	if (t->page)
		atomic_store(&t->page->sigpending, signal_pending(t));
}

/* Which of `signals` the task would take now. The stub is told of them before the mask is read. */
static uint64_t offer(struct task *t, uint64_t signals)
{
	if (t->state != TASK_ALIVE || t->killed || t->stopped || t->held)
		return 0;
	signal_publish(t);
	return signals & (~signal_mask(t) | t->awaited);
}

void signal_retarget(struct process *p, uint64_t signals)
{
	for (struct task *t = TAILQ_FIRST(&p->tasks); t && signals; t = TAILQ_NEXT(t, in_process)) {
		uint64_t taken = offer(t, signals);

		if (taken)
			task_interrupt(t);
		signals &= ~taken;
	}
}

static struct task *choose_taker(const struct sending *s)
{
	struct task *t;

	if (s->thread)
		return offer(s->thread, SIGNAL_BIT(s->signal)) ? s->thread : NULL;
	TAILQ_FOREACH(t, &s->process->tasks, in_process)
		if (offer(t, SIGNAL_BIT(s->signal)))
			break;
	return t;
}

/* A signal that will kill does so at once, so that it works on a stub that does not obey. */
static bool kills_at_once(const struct task *t, int signal)
{
	const uint64_t spared = SIGNALS_STOP | SIGNALS_HARMLESS | signal_mask(t);

	return signal_action(t->process, signal)->handler == ABI_SIG_DFL &&
	       !(SIGNAL_BIT(signal) & spared) && !t->process->unkillable && !t->ptrace &&
	       !signal_dumps_core(t, signal);
}

static void announce(const struct sending *s)
{
	struct task *t = choose_taker(s);

	waitq_wake(&s->process->container->signalled, POLLIN);
	if (t && kills_at_once(t, s->signal))
		process_exit(s->process, s->signal);
	else if (t)
		task_interrupt(t);
}

static bool is_ignored(const struct sending *s)
{
	const struct process *p = s->process;
	const struct task *t = s->thread ?: p->leader;
	uint64_t bit = SIGNAL_BIT(s->signal);

	if ((signal_mask(t) & bit) || (t->ptrace && s->signal != SIGKILL))
		return false;
	if (p->unkillable && signal_action(p, s->signal)->handler == ABI_SIG_DFL)
		return !(s->privileged && (bit & SIGNALS_UNBLOCKABLE));
	return signal_action_ignores(p, s->signal);
}

/* Does what a signal does as it is sent. True if it is also to be queued. */
static bool prepare(const struct sending *s)
{
	struct process *p = s->process;

	if (!p->live_count || (s->thread && s->thread->state == TASK_REAPED))
		return false;
	if (s->signal == SIGKILL && !is_ignored(s))
		process_exit(p, SIGKILL);
	if (s->signal == SIGSTOP && !is_ignored(s))
		process_expect_stop(p);
	if (p->exiting)
		return false;
	if (SIGNAL_BIT(s->signal) & SIGNALS_STOP)
		process_discard_signals(p, SIGNAL_BIT(SIGCONT));
	if (s->signal == SIGCONT) {
		process_discard_signals(p, SIGNALS_STOP);
		process_continue(p);
	}
	return !is_ignored(s);
}

static struct sigqueue *queue_of(const struct sending *s)
{
	return s->thread ? &s->thread->signals : &s->process->signals;
}

static int send(struct process *p, struct task *thread, const struct abi_siginfo *info,
		bool privileged)
{
	const struct sending s = { p, thread, info->signo, privileged };

	if (!s.signal || !prepare(&s))
		return 0;
	if (s.signal < SIGNAL_REALTIME && (queue_of(&s)->pending & SIGNAL_BIT(s.signal)))
		return 0;
	TRY(sigqueue_add(queue_of(&s), thread ?: p->leader, info));
	announce(&s);
	return 0;
}

enum signal_outcome signal_send_entry(struct process *p, struct task *thread, struct sigentry *e)
{
	const struct sending s = { p, thread, e->info.signo };

	if (!prepare(&s))
		return SIGNAL_DROPPED;
	if (e->queue)
		return SIGNAL_ALREADY_QUEUED;
	sigqueue_add_entry(queue_of(&s), e);
	announce(&s);
	return SIGNAL_QUEUED;
}

static bool is_outsider(const struct task *sender, const struct process *p)
{
	return !pid_nr(sender->pid, pid_ns_of(p->pid));
}

static int send_from(struct task *sender, struct process *p, struct task *thread,
		     const struct abi_siginfo *info)
{
	struct abi_siginfo named = *info;

	if (!p->leader)
		return 0;
	if (!sender)
		return send(p, thread, info, info->code == SI_KERNEL);
	named.sender.pid = pid_nr(sender->process->pid, pid_ns_of(p->pid));
	named.sender.uid = uid_to_guest((thread ?: p->leader)->cred->user_ns, sender->cred->uid);
	return send(p, thread, &named, is_outsider(sender, p));
}

int signal_task(struct task *target, const struct abi_siginfo *info, struct task *sender)
{
	return send_from(sender, target->process, target, info);
}

int signal_process(struct process *target, const struct abi_siginfo *info, struct task *sender)
{
	return send_from(sender, target, NULL, info);
}

int signal_queue(struct process *p, struct task *thread, const struct abi_siginfo *info,
		 struct task *sender)
{
	struct abi_siginfo copy = *info;

	if (!p->leader)
		return 0;
	/* These have other fields in place of the sender's ids. */
	if (info->code == SI_TIMER || info->code == SI_SIGIO)
		return send(p, thread, info, false);
	const struct user_ns *from = sender->cred->user_ns;
	const struct user_ns *to = (thread ?: p->leader)->cred->user_ns;

	if (from != to)
		copy.sender.uid = uid_to_guest(to, uid_from_guest(from, info->sender.uid));
	if (is_outsider(sender, p))
		copy.sender.pid = 0;
	return send(p, thread, &copy, is_outsider(sender, p));
}

void signal_process_kernel(struct process *target, int signal)
{
	send(target, NULL, &(struct abi_siginfo){ .signo = signal, .code = SI_KERNEL }, true);
}

void signal_from_outside(struct process *target, int signal)
{
	send(target, NULL, &(struct abi_siginfo){ .signo = signal, .code = SI_USER }, true);
}

void signal_self(struct task *t, int signal)
{
	signal_task(t, &(struct abi_siginfo){ .signo = signal, .code = SI_USER }, t);
}

int signal_permitted(struct task *sender, struct task *target, int signal)
{
	const struct cred *ours = sender->cred, *theirs = target->cred;
	const struct pgroup *group = target->process->group;

	if (sender->process != target->process && !landlock_in_scope(ours, theirs, LANDLOCK_SIGNAL))
		return -EPERM;
	if (sender->process == target->process || ours->euid == theirs->suid ||
	    ours->euid == theirs->uid || ours->uid == theirs->suid || ours->uid == theirs->uid ||
	    cred_ns_capable(ours, theirs->user_ns, CAP_KILL))
		return 0;
	if (signal == SIGCONT && group && group->session == sender->process->group->session)
		return 0;
	return -EPERM;
}

/* One of many receivers. A child that it is forking just now is to get the signal too. */
static int broadcast_to(struct process *p, const struct abi_siginfo *info, struct task *sender)
{
	struct task *t;

	if (sender)
		TRY(signal_permitted(sender, p->leader, info->signo));
	if (info->signo)
		TAILQ_FOREACH(t, &p->tasks, in_process)
			t->broadcasts |= SIGNAL_BIT(info->signo);
	return signal_process(p, info, sender);
}

int signal_group(struct pgroup *target, const struct abi_siginfo *info, struct task *sender)
{
	struct process *p;
	int result = -ESRCH;

	LIST_FOREACH(p, &target->members, in_group) {
		int error = broadcast_to(p, info, sender);

		result = result ? error : 0;
	}
	return result;
}

void signal_group_kernel(struct pgroup *target, int signal)
{
	signal_group(target, &(struct abi_siginfo){ .signo = signal, .code = SI_KERNEL }, NULL);
}

int signal_everyone(const struct abi_siginfo *info, struct task *sender)
{
	int result = -ESRCH;

	FOR_EACH_SANDBOX_TASK(t) {
		if (t != t->process->leader || t->process == sender->process ||
		    task_sees(sender, t->pid) <= 1)
			continue;
		broadcast_to(t->process, info, sender);
		result = 0;
	}
	return result;
}

void signal_force(struct task *t, const struct abi_siginfo *info)
{
	struct abi_sigaction *action = signal_action(t->process, info->signo);

	if (signal_blocked_or_ignored(t, info->signo)) {
		action->handler = ABI_SIG_DFL;
		signal_set_mask(t, signal_mask(t) & ~SIGNAL_BIT(info->signo));
	}
	if (action->handler == ABI_SIG_DFL && !t->ptrace)
		t->process->unkillable = false;
	send(t->process, t, info, true);
}

void signal_force_fatal(struct task *t, int signal)
{
	const struct abi_siginfo info = { .signo = signal, .code = SI_KERNEL };

	if (signal_dumps_core(t, signal) && t == task_current() && !t->killed)
		process_dump_core(t, &info);
	else
		process_exit(t->process, signal);
}

int signal_dequeue(struct task *t, uint64_t wanted, struct abi_siginfo *ret)
{
	struct process *p = t->process;
	int signal =
		sigqueue_take(&t->signals, wanted, ret) ?: sigqueue_take(&p->signals, wanted, ret);

	signal_publish(t);
	return signal;
}

int signal_await(struct task *t, uint64_t wanted, int64_t deadline, struct abi_siginfo *ret)
{
	int signal, error = 0;

	t->awaited = wanted & ~SIGNALS_UNBLOCKABLE;
	while (!(signal = signal_dequeue(t, t->awaited, ret)) && !error)
		error = sleep_interruptible(deadline);
	t->awaited = 0;
	if (signal)
		return signal;
	if (error == -ETIMEDOUT)
		return -EAGAIN;
	/* Linux does not take this call up again after a stop. */
	return t->process->stop_signal || signals_deliverable(t) ? -EINTR : -ERESTARTNOHAND;
}

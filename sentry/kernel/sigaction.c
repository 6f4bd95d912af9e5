/* What a process does with each signal, and which ones a task blocks. */
#include "sentry/kernel/internal.h"

#include "sentry/kernel/copy.h"
#include "sentry/sync/heap.h"

#define SA_KNOWN                                                                                   \
	(SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER |         \
	 SA_RESETHAND | ABI_SA_EXPOSE_TAGBITS | ABI_SA_RESTORER)

struct sighand *sighand_copy(const struct sighand *from)
{
	struct sighand *copy = from ? heap_copy(from, sizeof(*from)) : NEW(struct sighand);

	if (copy)
		ref_init(&copy->ref);
	return copy;
}

struct sighand *sighand_get(struct sighand *sighand)
{
	ref_get(&sighand->ref);
	return sighand;
}

void sighand_put(struct sighand *sighand)
{
	if (ref_put(&sighand->ref))
		heap_free(sighand);
}

void sighand_reset_handlers(struct sighand *sighand)
{
	for (size_t i = 0; i < SIGNAL_MAX; i++) {
		bool ignored = sighand->actions[i].handler == ABI_SIG_IGN;

		sighand->actions[i] = (struct abi_sigaction){ ignored ? ABI_SIG_IGN : ABI_SIG_DFL };
	}
}

bool signal_action_ignores(const struct process *p, int signal)
{
	uint64_t handler = signal_action(p, signal)->handler;

	return handler == ABI_SIG_IGN ||
	       (handler == ABI_SIG_DFL && (SIGNAL_BIT(signal) & SIGNALS_HARMLESS));
}

void signal_set_action(struct process *p, int signal, const struct abi_sigaction *action)
{
	struct abi_sigaction *slot = signal_action(p, signal);

	*slot = *action;
	slot->flags &= SA_KNOWN;
	slot->mask &= ~SIGNALS_UNBLOCKABLE;
	if (signal_action_ignores(p, signal))
		process_discard_signals(p, SIGNAL_BIT(signal));
}

static uint64_t signals_with_handler_in(const struct process *p, uint64_t least, uint64_t most)
{
	uint64_t set = 0;

	for (int signal = 1; signal <= SIGNAL_MAX; signal++) {
		uint64_t handler = signal_action(p, signal)->handler;

		if (handler >= least && handler <= most)
			set |= SIGNAL_BIT(signal);
	}
	return set;
}

uint64_t signals_ignored(const struct process *p)
{
	return signals_with_handler_in(p, ABI_SIG_IGN, ABI_SIG_IGN);
}

uint64_t signals_caught(const struct process *p)
{
	return signals_with_handler_in(p, ABI_SIG_IGN + 1, UINT64_MAX);
}

uint64_t signal_mask(const struct task *t)
{
	return (t->page ? atomic_load(&t->page->sigmask) : t->resting_mask) & ~SIGNALS_UNBLOCKABLE;
}

void signal_set_mask(struct task *t, uint64_t mask)
{
	t->resting_mask = mask & ~SIGNALS_UNBLOCKABLE;
	if (t->page)
		atomic_store(&t->page->sigmask, t->resting_mask);
	if (signals_deliverable(t))
		task_interrupt(t);
	signal_publish(t);
}

bool signal_blocked_or_ignored(const struct task *t, int signal)
{
	return (signal_mask(t) & SIGNAL_BIT(signal)) ||
	       signal_action(t->process, signal)->handler == ABI_SIG_IGN;
}

void signal_replace_mask(struct task *t, uint64_t mask)
{
	if (!t->restore_mask)
		t->saved_mask = signal_mask(t);
	t->restore_mask = t->attention = true;
	signal_set_mask(t, mask);
}

void signal_restore_mask(struct task *t)
{
	if (!t->restore_mask)
		return;
	t->restore_mask = false;
	signal_set_mask(t, t->saved_mask);
}

int signal_mask_for_call(struct task *t, gptr mask, uint64_t size)
{
	uint64_t set;

	if (!mask.addr)
		return 0;
	if (size != sizeof(set))
		return -EINVAL;
	TRY(COPY_IN(t, &set, mask));
	signal_replace_mask(t, set);
	return 0;
}

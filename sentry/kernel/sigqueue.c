/* Queues of pending signals. A signal may be pending with no entry, if there was no room for one.
 */
#include "sentry/kernel/internal.h"

#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"

void sigqueue_init(struct sigqueue *q)
{
	TAILQ_INIT(&q->entries);
}

void sigqueue_add_entry(struct sigqueue *q, struct sigentry *e)
{
	e->queue = q;
	TAILQ_INSERT_TAIL(&q->entries, e, link);
	q->pending |= SIGNAL_BIT(e->info.signo);
}

bool signal_has_room(const struct task *receiver)
{
	return user_has_room(&receiver->container->users, receiver->cred->uid, HOLDING_SIGNALS, 1,
			     task_rlimit(receiver, RLIMIT_SIGPENDING));
}

int signal_charge(struct sigentry *e, const struct task *receiver)
{
	return user_charge(&receiver->container->users, receiver->cred->uid, HOLDING_SIGNALS, 1,
			   &e->charge);
}

int sigqueue_append(struct sigqueue *q, const struct task *receiver, const struct abi_siginfo *info)
{
	SCOPED(heap) struct sigentry *e = NEW(struct sigentry);

	TRY(e ? signal_charge(e, receiver) : -ENOMEM);
	e->info = *info;
	sigqueue_add_entry(q, MOVE(e));
	return 0;
}

int sigqueue_add(struct sigqueue *q, const struct task *receiver, const struct abi_siginfo *info)
{
	bool realtime = info->signo >= SIGNAL_REALTIME;
	bool allowed = (!realtime && info->code >= 0) || signal_has_room(receiver);

	if (allowed && sigqueue_append(q, receiver, info) == 0)
		return 0;
	if (realtime && info->code != SI_USER)
		return -EAGAIN;
	q->pending |= SIGNAL_BIT(info->signo);
	return 0;
}

static struct sigentry *first_entry(const struct sigqueue *q, int signal)
{
	struct sigentry *e;

	TAILQ_FOREACH(e, &q->entries, link)
		if (e->info.signo == signal)
			break;
	return e;
}

void signal_cancel_entry(struct sigentry *e)
{
	struct sigqueue *q = MOVE(e->queue);

	if (!q)
		return;
	TAILQ_REMOVE(&q->entries, e, link);
	if (!first_entry(q, e->info.signo))
		q->pending &= ~SIGNAL_BIT(e->info.signo);
}

static void release_entry(struct sigentry *e, struct abi_siginfo *delivered)
{
	if (e->taken)
		return e->taken(e, delivered);
	charge_drop(&e->charge);
	heap_free(e);
}

int sigqueue_take(struct sigqueue *q, uint64_t wanted, struct abi_siginfo *ret)
{
	uint64_t ready = q->pending & wanted;
	int signal = __builtin_ffsll((long long)(ready & SIGNALS_SYNCHRONOUS ?: ready));
	struct sigentry *e = signal ? first_entry(q, signal) : NULL;

	if (e) {
		*ret = e->info;
		signal_cancel_entry(e);
		release_entry(e, ret);
	} else if (signal) {
		*ret = (struct abi_siginfo){ .signo = signal, .code = SI_USER };
		q->pending &= ~SIGNAL_BIT(signal);
	}
	return signal;
}

void sigqueue_discard(struct sigqueue *q, uint64_t signals)
{
	struct sigentry *e, *next;

	if (!(q->pending & signals))
		return;
	q->pending &= ~signals;
	TAILQ_FOREACH_SAFE(e, &q->entries, link, next) {
		if (!(SIGNAL_BIT(e->info.signo) & signals))
			continue;
		TAILQ_REMOVE(&q->entries, e, link);
		e->queue = NULL;
		release_entry(e, NULL);
	}
}

void process_discard_signals(struct process *p, uint64_t signals)
{
	struct task *t;

	sigqueue_discard(&p->signals, signals);
	TAILQ_FOREACH(t, &p->tasks, in_process)
		sigqueue_discard(&t->signals, signals);
}

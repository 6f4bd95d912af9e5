/* Queues of pending signals. A signal may be pending with no entry, if there was no room for one.
 */
#include "sentry/kernel/internal.h"

#include "sentry/sync/heap.h"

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

int sigqueue_add(struct sigqueue *q, struct process *p, const struct abi_siginfo *info)
{
	bool realtime = info->signo >= SIGNAL_REALTIME;
	bool room = p->container->queued_signals < p->rlimits[RLIMIT_SIGPENDING].soft;
	struct sigentry *e = room || (!realtime && info->code >= 0) ? NEW(struct sigentry) : NULL;

	if (!e && realtime && info->code != SI_USER)
		return -EAGAIN;
	q->pending |= SIGNAL_BIT(info->signo);
	if (!e)
		return 0;
	e->info = *info;
	p->container->queued_signals++;
	sigqueue_add_entry(q, e);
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

static void release_entry(struct sigentry *e, struct process *p, struct abi_siginfo *delivered)
{
	if (e->taken)
		return e->taken(e, delivered);
	p->container->queued_signals--;
	heap_free(e);
}

int sigqueue_take(struct sigqueue *q, struct process *p, uint64_t wanted, struct abi_siginfo *ret)
{
	uint64_t ready = q->pending & wanted;
	int signal = __builtin_ffsll((long long)(ready & SIGNALS_SYNCHRONOUS ?: ready));
	struct sigentry *e = signal ? first_entry(q, signal) : NULL;

	if (e) {
		*ret = e->info;
		signal_cancel_entry(e);
		release_entry(e, p, ret);
	} else if (signal) {
		*ret = (struct abi_siginfo){ .signo = signal, .code = SI_USER };
		q->pending &= ~SIGNAL_BIT(signal);
	}
	return signal;
}

void sigqueue_discard(struct sigqueue *q, struct process *p, uint64_t signals)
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
		release_entry(e, p, NULL);
	}
}

void process_discard_signals(struct process *p, uint64_t signals)
{
	struct task *t;

	sigqueue_discard(&p->signals, p, signals);
	TAILQ_FOREACH(t, &p->tasks, in_process)
		sigqueue_discard(&t->signals, p, signals);
}

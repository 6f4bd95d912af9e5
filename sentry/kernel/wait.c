#include "sentry/kernel/wait.h"

#include <sys/wait.h>

#include "sentry/kernel/internal.h"
#include "sentry/kernel/ptrace.h"

static bool is_named(const struct wait_request *request, const struct process *child)
{
	switch (request->target) {
	case WAIT_FOR_PID:
		return child->pid == request->pid;
	case WAIT_FOR_GROUP:
		return child->group->pid == request->pid;
	default:
		return true;
	}
}

static bool is_eligible(const struct task *t, const struct wait_request *request,
			const struct process *child)
{
	unsigned options = request->options;
	bool is_clone = child->exit_signal != SIGCHLD;

	if (!is_named(request, child) || ((options & __WNOTHREAD) && child->parent_task != t))
		return false;
	return (options & __WALL) || is_clone == !!(options & __WCLONE);
}

/* The status that the child has to report to such a waiter, or -1. */
static int status_of(const struct process *child, unsigned options)
{
	if (child->zombie)
		return (options & WEXITED) && !child->exit_withheld ? child->exit_status : -1;
	if (child->stop_unreported && (options & WSTOPPED))
		return W_STOPCODE(child->stop_signal);
	if (child->continue_unreported && (options & WCONTINUED))
		return WAIT_STATUS_CONTINUED;
	return -1;
}

static void consume(struct process *child, int status)
{
	if (child->zombie) {
		process_account_child(child->parent, child);
		process_reap(child);
	} else if (status == WAIT_STATUS_CONTINUED) {
		child->continue_unreported = false;
	} else {
		child->stop_unreported = false;
	}
}

static void report(struct task *t, const struct wait_request *request, struct process *child,
		   struct wait_report *ret)
{
	SCOPED(stub) struct stub *stub = child->stub ? stub_get(child->stub) : NULL;
	bool ended = child->zombie;
	struct usage used;

	ret->status = status_of(child, request->options);
	ret->info = child_siginfo(child->leader, t, ret->status);
	ret->usage = child->past_usage;
	usage_add(&ret->usage, &child->children_usage);
	if (!(request->options & WNOWAIT))
		consume(child, ret->status);
	if (!request->wants_usage || !stub)
		return;
	if (ended)
		stub_wait(stub);
	stub_usage(stub, &used);
	usage_add(&ret->usage, &used);
}

static int try_wait(struct task *t, const struct wait_request *request, struct wait_report *ret)
{
	struct process *child;
	int result = ptrace_wait(t, request, ret);

	if (result > 0)
		return result;
	TAILQ_FOREACH(child, &t->process->children, sibling) {
		if (!is_eligible(t, request, child))
			continue;
		if (status_of(child, request->options) >= 0) {
			report(t, request, child, ret);
			return 1;
		}
		if (!child->zombie || child->exit_withheld)
			result = 0;
	}
	return result;
}

int wait_for_child(struct task *t, const struct wait_request *request, struct wait_report *ret)
{
	SCOPED(waiter) struct waiter w = { 0 };

	waiter_subscribe(&w, &t->process->changed, ALL_EVENTS);
	for (;;) {
		int result = try_wait(t, request, ret);

		if (result || (request->options & WNOHANG))
			return result;
		if (t->sleeper->interrupted || t->killed)
			return -ERESTARTSYS;
		/* A SIGCHLD must not hide the report that came with it, so look once more. */
		IGNORE(sleep_interruptible(FOREVER));
	}
}

/*
 * From loaded tasks to running ones. A context is its own thread's to use, so the threads do the
 * work, side by side: the first task of an address space spawns a stub and maps the memory, and
 * clones a context for the first task of each process that shares it, which does so for its
 * threads.
 */
#include "sentry/kernel/objects_private.h"
#include "sentry/kernel/ptrace_private.h"
#include "sentry/mm/object.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/thread.h"

enum {
	TITLE_MAX = 256
};

struct revival {
	size_t threads, unready;
	bool decided;
	int error;
	char message[ERROR_MESSAGE_MAX];
	struct waitq progress, decision;
};

static void fail(struct revival *r, int error)
{
	if (r->error)
		return;
	r->error = error;
	snprintf(r->message, sizeof(r->message), "%s", error_message());
	waitq_wake(&r->decision, ALL_EVENTS);
}

static bool founds_process(const struct task *t)
{
	const struct task *leader = t->process->leader;

	return t == (leader->dormant->ended ? TAILQ_NEXT(leader, in_process) : leader);
}

static bool founds_space(const struct task *t)
{
	const struct task *first;

	if (!founds_process(t))
		return false;
	TAILQ_FOREACH(first, &t->container->tasks, in_container)
		if (first->dormant->mm == t->dormant->mm && founds_process(first))
			break;
	return first == t;
}

static void show_title(struct mm *mm)
{
	struct grange arguments = mm_program(mm)->arguments;
	char title[TITLE_MAX] = "";
	size_t len = space_read(mm_space(mm), title, GPTR(arguments.start),
				MIN(grange_length(arguments), sizeof(title)));

	space_set_title(mm_space(mm), title, len);
}

static int clone_for(struct task *t, struct task *other, enum clone_kind kind)
{
	TRY_AS(context_clone(t->dormant->context, kind, &other->dormant->context),
	       "start a thread of the guest");
	if (other->sleeper)
		sleeper_wake(other->sleeper);
	return 0;
}

static int found_space(struct task *t)
{
	struct dormant *d = t->dormant;
	struct task *other;

	TRY_AS(context_spawn(t->container->stock, &d->context), "start a process of the guest");
	TRY(mm_revive(d->mm, d->context));
	show_title(d->mm);
	TAILQ_FOREACH(other, &t->container->tasks, in_container)
		if (other != t && other->dormant->mm == d->mm && founds_process(other))
			TRY(clone_for(t, other, CLONE_KIND_SHARED));
	return 0;
}

static int await_context(struct task *t, struct revival *r)
{
	SCOPED(waiter) struct waiter w = { 0 };

	waiter_subscribe(&w, &r->decision, ALL_EVENTS);
	while (!t->dormant->context && !r->error)
		sleep_uninterruptible(FOREVER);
	return r->error;
}

static void load_context(const struct dormant *d)
{
	struct fpu_state fpu;

	memcpy(fpu.bytes, d->fpu, sizeof(d->fpu));
	context_set_fpu(d->context, &fpu);
	context_set_nap_deadline(d->context, d->nap_deadline);
	*context_regs(d->context) = d->regs;
}

static int prepare(struct task *t, struct revival *r)
{
	struct task *other;

	TRY(r->error ?: founds_space(t) ? found_space(t) : await_context(t, r));
	TAILQ_FOREACH(other, &t->process->tasks, in_process) {
		if (!founds_process(t))
			break;
		if (other != t && !other->dormant->ended)
			TRY(clone_for(t, other, CLONE_KIND_THREAD));
	}
	load_context(t->dormant);
	return 0;
}

/* Whether the task is to run. The revival is gone once the last thread has been here. */
static bool await_decision(struct revival *r)
{
	SCOPED(waiter) struct waiter w = { 0 };

	if (!--r->unready)
		waitq_wake(&r->progress, ALL_EVENTS);
	waiter_subscribe(&w, &r->decision, ALL_EVENTS);
	while (!r->decided)
		sleep_uninterruptible(FOREVER);
	return !r->error;
}

static void check_out(struct revival *r)
{
	if (!--r->threads)
		waitq_wake(&r->progress, ALL_EVENTS);
}

static void revived_main(void *argument)
{
	struct task *t = argument;
	struct revival *r = t->dormant->revival;
	SCOPED(ptrace) struct ptrace *tie = t->ptrace ? ptrace_get(t->ptrace) : NULL;

	task_enter(t);
	int error = prepare(t, r);

	if (error)
		fail(r, error);
	if (await_decision(r)) {
		check_out(r);
		task_carry_on(t, tie);
		task_run(t);
		return task_finish(t);
	}
	if (t->dormant->context)
		context_destroy(MOVE(t->dormant->context));
	t->sleeper = NULL;
	task_enter(NULL);
	task_put(t);
	check_out(r);
}

static void start_threads(struct container *c, struct revival *r)
{
	struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container) {
		if (t->dormant->ended)
			continue;
		int error = thread_start(revived_main, t);

		if (error)
			return fail(r, error_system(error, "start a thread"));
		task_get(t)->dormant->revival = r;
		r->unready = ++r->threads;
	}
}

static void make_zombie(struct task *t)
{
	t->state = TASK_ZOMBIE;
	if (!--t->process->live_count)
		t->process->zombie = t->process->exiting = true;
}

/* In one step, so that a task that runs finds all the others whole. */
static void awaken(struct container *c)
{
	struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container) {
		SCOPED(heap) struct dormant *d = MOVE(t->dormant);

		if (d->ended)
			make_zombie(t);
		else
			task_attach_context(t, d->context, d->mm);
		signal_publish(t);
	}
}

static void await_none(struct revival *r, const size_t *count)
{
	SCOPED(waiter) struct waiter w = { 0 };

	waiter_subscribe(&w, &r->progress, ALL_EVENTS);
	while (*count)
		sleep_uninterruptible(FOREVER);
}

static bool any_killed(const struct container *c)
{
	const struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		if (t->killed)
			return true;
	return false;
}

int tasks_revive(struct container *c)
{
	struct revival r = { 0 };

	start_threads(c, &r);
	await_none(&r, &r.unready);
	if (any_killed(c))
		fail(&r, error_set(-EINTR, "a process was killed while it was being restored"));
	if (!r.error)
		awaken(c);
	r.decided = true;
	waitq_wake(&r.decision, ALL_EVENTS);
	await_none(&r, &r.threads);
	return r.error ? error_set(r.error, "%s", r.message) : 0;
}

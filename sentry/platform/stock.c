/*
 * Fresh stubs. Each is a fork of a template. Once a container has shown that it runs more than one
 * program, a few are kept ready, so that execve does not wait for the fork.
 */
#include "sentry/arch/cpu.h"
#include "sentry/platform/internal.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/mutex.h"
#include "sentry/sync/thread.h"

enum {
	STOCK_SIZE = 2,
	SPAWNS_BEFORE_STOCKING = 3
};

struct stock {
	struct ref ref;
	struct context *template;
	struct mutex template_mutex;
	struct context *ready[STOCK_SIZE];
	unsigned ready_count, spawn_count;
	bool refilling, closed;
};

static struct stock first = { .ref = { 1 } };

void stock_init(struct context *template)
{
	first.template = template;
	template->is_template = true;
}

static struct context *take_ready(struct stock *s)
{
	while (s->ready_count) {
		struct context *c = s->ready[--s->ready_count];

		if (!context_lost(c))
			return c;
		context_destroy(c);
	}
	return NULL;
}

/* The host may kill a template when memory runs out. A spare is as empty as it was. */
static int replace_template(struct stock *s)
{
	struct context *heir = take_ready(s), *lost = s->template;

	if (!heir)
		return -ENOTRECOVERABLE;
	s->template = heir;
	heir->is_template = true;
	context_destroy(lost);
	return 0;
}

/* A template never runs guest code, so it can be trusted to answer. */
static int fork_template(struct stock *s, struct context **ret)
{
	HOLD(&s->template_mutex);
	while (!s->closed) {
		TRY(context_lost(s->template) ? replace_template(s) : 0);
		int result = context_clone(s->template, CLONE_KIND_FORK, ret);

		if (result == 0 || !context_lost(s->template))
			return result;
	}
	return -ESRCH;
}

int stock_create(struct stock **ret)
{
	SCOPED(heap) struct stock *s = NEW(struct stock);

	TRY(s ? fork_template(&first, &s->template) : -ENOMEM);
	ref_init(&s->ref);
	s->template->is_template = true;
	*ret = MOVE(s);
	return 0;
}

pid_t stock_template_pid(const struct stock *s)
{
	return s->template->stub->pid;
}

struct stock *stock_get(struct stock *s)
{
	ref_get(&s->ref);
	return s;
}

static void discard_ready(struct stock *s)
{
	while (s->ready_count)
		context_destroy(s->ready[--s->ready_count]);
}

void stock_close(struct stock *s)
{
	s->closed = true;
	stub_kill(s->template->stub);
	discard_ready(s);
}

void stock_put(struct stock *s)
{
	if (!ref_put(&s->ref))
		return;
	discard_ready(s);
	context_destroy(s->template);
	heap_free(s);
}

static void refill(void *stock)
{
	struct stock *s = stock;
	struct context *fresh;

	heap_charge_to(NULL);
	while (s->ready_count < STOCK_SIZE && fork_template(s, &fresh) == 0)
		s->ready[s->ready_count++] = fresh;
	if (s->closed)
		discard_ready(s);
	s->refilling = false;
	stock_put(s);
}

static void start_refill(struct stock *s)
{
	s->refilling = thread_start(refill, s) == 0;
	if (s->refilling)
		stock_get(s);
}

int context_spawn(struct stock *stock, struct context **ret)
{
	struct stock *s = stock ?: &first;
	struct context *c = context_lost(s->template) ? NULL : take_ready(s);

	if (!c)
		TRY(fork_template(s, &c));
	s->spawn_count = MIN(s->spawn_count + 1, (unsigned)SPAWNS_BEFORE_STOCKING);
	if (s->spawn_count == SPAWNS_BEFORE_STOCKING && !s->refilling)
		start_refill(s);
	c->regs = (struct regs){
		.orig_rax = UINT64_MAX, .cs = USER_CS, .ss = USER_SS, .rflags = RFLAGS_INITIAL
	};
	c->cpu = cpu_number();
	c->starts_on_cpu = true;
	*ret = c;
	return 0;
}

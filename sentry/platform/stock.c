/*
 * Fresh stubs. Each is a fork of the template. Once a sandbox has shown that it runs more than one
 * program, a few are kept ready, so that execve does not wait for the fork.
 */
#include "sentry/platform/internal.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/mutex.h"
#include "sentry/sync/thread.h"

enum {
	STOCK_SIZE = 2,
	SPAWNS_BEFORE_STOCKING = 3
};

static struct context *template;
static struct mutex template_mutex;
static struct context *stock[STOCK_SIZE];
static unsigned stock_count, spawn_count;
static bool refilling;

void stock_init(struct context *new_template)
{
	template = new_template;
}

/* The template never runs guest code, so it can be trusted to answer. */
static int fork_template(struct context **ret)
{
	HOLD(&template_mutex);
	return context_clone(template, CLONE_KIND_FORK, ret);
}

static void refill(void *unused)
{
	struct context *fresh;

	heap_charge_to(NULL);
	while (stock_count < STOCK_SIZE && fork_template(&fresh) == 0)
		stock[stock_count++] = fresh;
	refilling = false;
}

static struct context *take_from_stock(void)
{
	while (stock_count) {
		struct context *c = stock[--stock_count];

		if (!context_lost(c))
			return c;
		context_destroy(c);
	}
	return NULL;
}

int context_spawn(struct context **ret)
{
	struct context *c = take_from_stock();

	if (!c)
		TRY(fork_template(&c));
	spawn_count = MIN(spawn_count + 1, (unsigned)SPAWNS_BEFORE_STOCKING);
	if (spawn_count == SPAWNS_BEFORE_STOCKING && !refilling)
		refilling = thread_start(refill, NULL) == 0;
	c->regs = (struct regs){
		.orig_rax = UINT64_MAX, .cs = USER_CS, .ss = USER_SS, .rflags = RFLAGS_INITIAL
	};
	*ret = c;
	return 0;
}

/*
 * How many processors the sandbox is using. Every Sentry thread that is not asleep stands for one,
 * unless its guest thread waits on a host futex. Those are counted only now and then, and by
 * sample, since a program may have thousands.
 */
#include "sentry/arch/cpu.h"
#include "sentry/platform/trap/trap.h"

enum {
	RECOUNT_TICKS = 500000,
	SAMPLE = 64,
	TICKS_PER_SAMPLED = 40000 /* each is likely to miss the cache */
};

static TAILQ_HEAD(, trap_context) contexts = TAILQ_HEAD_INITIALIZER(contexts);
static unsigned context_count, napping;
static uint64_t counted_at;

void load_add(struct trap_context *t)
{
	TAILQ_INSERT_TAIL(&contexts, t, in_load);
	context_count++;
}

void load_remove(struct trap_context *t)
{
	TAILQ_REMOVE(&contexts, t, in_load);
	context_count--;
}

static unsigned count_napping(void)
{
	unsigned sample = MIN(context_count, (unsigned)SAMPLE), found = 0;

	for (unsigned i = 0; i < sample; i++) {
		struct trap_context *t = TAILQ_FIRST(&contexts);

		found += t->context.stub && context_napping(&t->context);
		load_remove(t);
		load_add(t);
	}
	return (unsigned)((uint64_t)found * context_count / sample);
}

unsigned load_now(void)
{
	unsigned awake = sleepers_awake();

	if (awake <= 1)
		return 1;
	unsigned interval = MIN(context_count, (unsigned)SAMPLE) * TICKS_PER_SAMPLED;

	if (cpu_ticks() - counted_at > MAX(interval, (unsigned)RECOUNT_TICKS)) {
		napping = count_napping();
		counted_at = cpu_ticks();
	}
	return awake > napping ? awake - napping : 1;
}

/* Suspending a stub with the host's SIGSTOP. As after a freeze, its host calls are restarted. */
#include "sentry/host/process.h"
#include "sentry/platform/internal.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/events.h"

bool stubs_can_disobey(void)
{
	return platform->can_disobey;
}

bool stub_suspend(struct stub *s, struct timer *when_awaited)
{
	if (stub_is_finished(s))
		return false;
	if (!s->when_awaited)
		host_kill(s->pid, SIGSTOP);
	s->when_awaited = when_awaited;
	return true;
}

void stub_resume(struct stub *s)
{
	if (MOVE(s->when_awaited) && !stub_is_finished(s))
		host_kill(s->pid, SIGCONT);
}

bool stub_is_suspended(const struct stub *s)
{
	return s->when_awaited;
}

bool stub_is_awaited(const struct stub *s)
{
	const struct context *c;

	LIST_FOREACH(c, &s->contexts, link) {
		if (c->awaited)
			return true;
	}
	return false;
}

void context_begin_wait(struct context *c)
{
	c->awaited = true;
	if (c->stub->pressure.on && context_may_run(c))
		stub_relent(c->stub);
	if (c->stub->when_awaited)
		timer_arm(c->stub->when_awaited, clock_monotonic());
}

bool stub_dismiss_spares(struct stub *s)
{
	return !stub_is_finished(s) && platform->dismiss_spares(s);
}

#include "sentry/kernel/hold.h"

#include "sentry/kernel/task.h"

static long dispatch_counted(struct task *t, const struct sys_args *args)
{
	struct container *c = t->container;

	if (c->hold.left && !--c->hold.left)
		container_request_rest(c);
	return c->hold.dispatch(t, args);
}

void container_hold_after(struct container *c, uint64_t calls)
{
	if (!calls)
		return;
	c->hold = (struct hold){ calls, calls, c->dispatch };
	c->dispatch = dispatch_counted;
}

int container_await_hold(struct container *c)
{
	SCOPED(waiter) struct waiter w = { 0 };

	waiter_subscribe(&w, &c->rest_changed, ALL_EVENTS);
	while (c->hold.left && c->pid_ns->init && !c->closed)
		sleep_uninterruptible(FOREVER);
	return c->hold.left ? -ESRCH : 0;
}

void container_end_hold(struct container *c)
{
	if (!c->hold.period || c->hold.left)
		return;
	c->hold.left = c->hold.period;
	container_resume(c);
}

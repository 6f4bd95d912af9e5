/* The part of a context that is the same on every platform. */
#include "sentry/host/fd.h"
#include "sentry/host/thread.h"
#include "sentry/platform/internal.h"
#include "sentry/platform/stub/mailbox.h"
#include "sentry/sync/clock.h"

void context_attach(struct context *c, struct stub *stub, pid_t tid)
{
	stub->context_count++;
	stub->most_contexts = MAX(stub->most_contexts, stub->context_count);
	c->stub = stub_get(stub);
	c->tid = tid;
	LIST_INSERT_HEAD(&stub->contexts, c, link);
}

static int give_birth(struct context *parent, enum clone_kind kind, struct context **ret)
{
	strays_begin_birth();
	int result = platform->clone(parent, kind, ret);

	strays_end_birth(result < 0 || kind == CLONE_KIND_THREAD ? 0 : (*ret)->stub->pid);
	return result;
}

int context_clone(struct context *parent, enum clone_kind kind, struct context **ret)
{
	int64_t origin = parent->stub->space->clock_origin;
	unsigned bypasses = parent->stub->space->bypasses;
	struct context *child;

	TRY(give_birth(parent, kind, &child));
	if (kind == CLONE_KIND_FORK) {
		child->stub->space->clock_origin = origin;
		child->stub->space->has_run = parent->stub->space->has_run;
	}
	if (kind == CLONE_KIND_FORK && (stub_tell_origin(child->stub) < 0 ||
					space_inherit_bypasses(child->stub->space, bypasses) < 0)) {
		context_destroy(child);
		return -EAGAIN;
	}
	child->regs = *context_regs(parent);
	child->regs_loaded = true;
	child->in_call = parent->in_call;
	child->cpu = parent->cpu;
	*ret = child;
	return 0;
}

void context_destroy(struct context *c)
{
	struct stub *stub = c->stub;

	LIST_REMOVE(c, link);
	stub->context_count--;
	if (LIST_EMPTY(&stub->contexts) && !stub->killed && !stub->dead && platform->dooming)
		platform->dooming(c);
	if (LIST_EMPTY(&stub->contexts))
		stub_kill(stub);
	platform->destroy(c);
	stub_put(stub);
}

void context_run(struct context *c, struct event *ret)
{
	c->driver = sleeper_current();
	c->hot_site = 0;
	c->stub->space->has_run = true;
	if ((c->interrupt_wanted && !c->parting_count) || context_lost(c))
		*ret = (struct event){ .kind = c->stub->dead ? EVENT_GONE : EVENT_INTERRUPT };
	else
		platform->run(c, ret);
	c->interrupt_wanted = false;
	c->parting_count = 0;
	c->in_call = ret->kind == EVENT_SYSCALL || ret->kind == EVENT_REFUSAL;
	if (c->regs_loaded && !c->in_call)
		c->regs.orig_rax = UINT64_MAX;
}

void context_interrupt(struct context *c)
{
	if (c->running && !c->interrupt_wanted && !c->stub->dead)
		platform->interrupt(c);
	c->interrupt_wanted = true;
}

void context_abandon(struct context *c)
{
	c->abandoned = true;
	platform->abandon(c);
}

void context_set_result(struct context *c, int64_t result)
{
	if (c->regs_loaded)
		c->regs.rax = (uint64_t)result;
	c->result = result;
	c->result_set = true;
}

struct regs *context_regs(struct context *c)
{
	if (c->regs_loaded)
		return &c->regs;
	platform->load_regs(c);
	c->regs_loaded = true;
	if (c->result_set)
		c->regs.rax = (uint64_t)c->result;
	else if (c->in_call)
		c->regs.rax = (uint64_t)-ENOSYS;
	if (!c->in_call)
		c->regs.orig_rax = UINT64_MAX;
	return &c->regs;
}

int context_get_fpu(struct context *c, struct fpu_state *ret)
{
	return platform->get_fpu(c, ret);
}

void context_set_fpu(struct context *c, const struct fpu_state *state)
{
	platform->set_fpu(c, state);
}

struct thread_page *context_page(struct context *c)
{
	return c->page;
}

struct stub *context_stub(struct context *c)
{
	return c->stub;
}

struct space *context_space(struct context *c)
{
	return c->stub->space;
}

bool context_napping(struct context *c)
{
	return c->running && platform->napping && platform->napping(c);
}

int64_t context_nap_deadline(struct context *c)
{
	int64_t host = platform->nap_deadline ? *(volatile int64_t *)platform->nap_deadline(c) : 0;

	return host ? MAX(time_add(host, -clock_origin()), 1) : 0;
}

void context_set_nap_deadline(struct context *c, int64_t deadline)
{
	if (!platform->nap_deadline)
		return;
	if (deadline)
		context_settle(c); /* loading the FPU's state would clear it */
	*platform->nap_deadline(c) = deadline ? clock_to_host(deadline) : 0;
}

/* Any order has that effect. */
void context_settle(struct context *c)
{
	IGNORE(context_order(c, &(struct map_order){ MEMORY_TOUCH }, 1, NULL));
}

unsigned context_cpu(struct context *c)
{
	return (unsigned)MAX(host_cpu_index(c->cpu), 0);
}

uint64_t context_hot_site(struct context *c)
{
	uint64_t site = c->hot_site;

	c->hot_site = 0;
	return site;
}

int context_patch(struct context *c, uint64_t site, uint64_t new_area)
{
	return platform->patch ? platform->patch(c, site, new_area) : -EOPNOTSUPP;
}

static int64_t scheduler_time(pid_t pid, pid_t tid)
{
	SCOPED(host_fd)
	int fd = platform_settings.open_stub_file(platform_settings.opener, pid, tid,
						  STUB_FILE_SCHEDSTAT);
	char text[64] = "";

	TRY(fd);
	TRY(host_read(fd, text, sizeof(text) - 1, 0, 0));
	return strtoll(text, NULL, 10);
}

/* The host shows a thread's exact clock only to its own process. */
int64_t context_cpu_time(struct context *c)
{
	size_t done;

	if (!stub_was_threaded(c->stub))
		return stub_cpu_time(c->stub);
	if (c->driver == sleeper_current()) {
		int64_t own = platform->call(c, &(struct sys_args){ ORDER_THREAD_TIME }, 1, &done);

		if (own >= 0)
			return c->cpu_time = MAX(own - c->cpu_time_base, c->cpu_time);
	}
	/* The context may be gone after we yield. */
	int64_t known = c->cpu_time, base = c->cpu_time_base;

	return c->stub->dead ? known
			     : MAX(MAX(scheduler_time(c->stub->pid, c->tid), 0) - base, known);
}

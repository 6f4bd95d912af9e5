#include "sentry/kernel/container.h"

#include "lib/log.h"
#include "sentry/host/system.h"
#include "sentry/kernel/ptrace.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"
#include "sentry/vfs/policy.h"

#define KILL_AGAIN_DELAY (50 * NS_PER_MS)

static LIST_HEAD(, container) containers;

void container_set_limits(struct container *c, const struct container_limits *limits)
{
	c->limits = *limits;
	c->memory_size = MIN(limits->memory ?: UINT64_MAX, host_memory_size());
	/* The rest is left to the guest, so that the host runs out in a stub and not in the Sentry.
	 */
	c->heap.limit = c->memory_size / 2;
}

static void free_unused(void)
{
	struct container *c, *next;

	LIST_FOREACH_SAFE(c, &containers, link, next) {
		if (ref_count(&c->ref) || c->heap.used || c->descriptors.used ||
		    !RB_EMPTY(&c->users))
			continue;
		log_debug("container %s is freed", c->id);
		LIST_REMOVE(c, link);
		heap_free(c);
	}
}

int container_create(const struct container_config *config, struct container **ret)
{
	struct container *c = NEW(struct container);

	if (!c)
		return -ENOMEM;
	free_unused();
	snprintf(c->id, sizeof(c->id), "%s", config->id ?: "");
	ref_init(&c->ref);
	LIST_INSERT_HEAD(&containers, c, link);
	c->stock = config->stock ? stock_get(config->stock) : NULL;
	for (enum ns_kind kind = NS_PID; kind < NS_KINDS; kind++)
		c->shared[kind] = config->shared[kind] ? namespace_get(config->shared[kind]) : NULL;
	c->dispatch = config->dispatch;
	c->shortcuts_denied = config->shortcuts_denied;
	c->init_unprotected = config->init_unprotected;
	c->cpu_count = host_cpu_count();
	TAILQ_INIT(&c->tasks);
	container_set_limits(c, &config->limits);
	*ret = c;
	return 0;
}

struct container *container_get(struct container *c)
{
	ref_get(&c->ref);
	return c;
}

void container_put(struct container *c)
{
	if (!ref_put(&c->ref))
		return;
	for (enum ns_kind kind = NS_PID; kind < NS_KINDS; kind++)
		namespace_put(c->shared[kind]);
	if (c->ns) {
		ns_set_put(MOVE(c->ns));
		user_ns_put(c->user_ns);
	}
	if (c->stock)
		stock_put(MOVE(c->stock));
	file_policy_put(MOVE(c->file_policy));
	heap_free(MOVE(c->denied_calls));
	heap_free(MOVE(c->system_state));
}

struct task *sandbox_next_task(const struct task *t)
{
	struct task *next = t ? TAILQ_NEXT(t, in_container) : NULL;
	struct container *c = t ? LIST_NEXT(t->container, link) : LIST_FIRST(&containers);

	for (; !next && c; c = LIST_NEXT(c, link))
		next = TAILQ_FIRST(&c->tasks);
	return next;
}

static void enter_shared(struct container *c, struct ns_set *set)
{
	for (enum ns_kind kind = NS_PID; kind < NS_KINDS; kind++) {
		if (!c->shared[kind])
			continue;
		namespace_put(*ns_set_slot(set, kind));
		*ns_set_slot(set, kind) = MOVE(c->shared[kind]);
	}
}

static int set_name(char name[UTS_NAME_SIZE], const char *text)
{
	if (strlen(text) >= UTS_NAME_SIZE)
		return -EINVAL;
	memcpy(name, text, strlen(text) + 1);
	return 0;
}

int container_furnish(struct container *c, struct user_ns *user_ns, struct mount_ns *mounts,
		      const char *hostname, const char *domainname)
{
	SCOPED(ns_set) struct ns_set *set = NULL;

	TRY(ns_set_create(user_ns, mounts, &set));
	TRY(set_name(set->uts->hostname, hostname ?: "(none)"));
	TRY(set_name(set->uts->domainname, domainname ?: "(none)"));
	enter_shared(c, set);
	c->user_ns = user_ns_get(user_ns);
	c->pid_ns = set->pid_for_children;
	c->ns = MOVE(set);
	return 0;
}

void container_signal_all(struct container *c, int signal)
{
	struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		if (t == t->process->leader)
			signal_from_outside(t->process, signal);
}

static bool has_live_task(const struct container *c)
{
	const struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		if (t->state < TASK_ZOMBIE)
			return true;
	return false;
}

/* A fork that was under way may still add a process, so the signal is sent again. */
void container_close(struct container *c)
{
	SCOPED(waiter) struct waiter w = { 0 };

	c->closed = true;
	waiter_subscribe(&w, &c->rest_changed, ALL_EVENTS);
	for (int64_t again = 0; has_live_task(c); sleep_uninterruptible(again)) {
		if (clock_monotonic() < again)
			continue;
		container_signal_all(c, SIGKILL);
		again = deadline_after(KILL_AGAIN_DELAY);
	}
}

static void interrupt_all(struct container *c)
{
	struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		task_interrupt(t);
}

static bool at_rest(const struct container *c)
{
	const struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		if (t->state < TASK_ZOMBIE && (t->killed || !(t->resting || ptrace_is_stopped(t))))
			return false;
	return true;
}

void container_request_rest(struct container *c)
{
	c->rest_requests++;
	interrupt_all(c);
	waitq_wake(&c->rest_changed, ALL_EVENTS);
}

int container_await_rest(struct container *c, int64_t deadline)
{
	SCOPED(waiter) struct waiter w = { 0 };

	waiter_subscribe(&w, &c->rest_changed, ALL_EVENTS);
	while (!at_rest(c))
		TRY(sleep_uninterruptible(deadline));
	return 0;
}

void container_resume(struct container *c)
{
	BUG_ON(!c->rest_requests);
	if (!--c->rest_requests)
		interrupt_all(c);
}

static bool barrier_passed(const struct container *c, const struct mm *mm)
{
	const struct task *t;

	TAILQ_FOREACH(t, &c->tasks, in_container)
		if (t->barrier_awaited && (!mm || t->mm == mm))
			return false;
	return true;
}

int container_barrier(struct container *c, const struct mm *mm)
{
	SCOPED(waiter) struct waiter w = { 0 };
	struct task *t;

	/* A thread that waits in the host's kernel passes a barrier on its way out. */
	TAILQ_FOREACH(t, &c->tasks, in_container) {
		if (!t->in_guest || (mm && t->mm != mm) || context_napping(t->context))
			continue;
		t->barrier_awaited = true;
		context_interrupt(t->context);
	}
	waiter_subscribe(&w, &c->rest_changed, ALL_EVENTS);
	/* The host's signal is a barrier in itself, so a stub that ignores it is not waited for. */
	for (int64_t deadline = deadline_after(NS_PER_SEC); !barrier_passed(c, mm);) {
		int error = sleep_killable(deadline);

		if (error)
			return error == -ETIMEDOUT ? 0 : error;
	}
	return 0;
}

uint64_t object_rank(const void *object)
{
	static uint64_t key[2];

	if (!key[1]) {
		host_random(key, sizeof(key));
		key[1] |= 1;
	}
	return ((uintptr_t)object ^ key[0]) * key[1];
}

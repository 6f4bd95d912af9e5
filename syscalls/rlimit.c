/* Resource limits. */
#include "sentry/kernel/memory.h"
#include "sentry/kernel/timers.h"
#include "sentry/vfs/fdtable.h"
#include "syscalls/process.h"

static bool may_reach(const struct task *t, const struct task *target)
{
	return target == t || task_has_only_ids(target, t->cred->uid, t->cred->gid) ||
	       cred_ns_capable(t->cred, target->cred->user_ns, CAP_SYS_RESOURCE);
}

static int check_limit(const struct task *t, const struct task *target, unsigned resource,
		       const struct abi_rlimit *limit)
{
	if (!may_reach(t, target))
		return -EPERM;
	if (resource >= RLIM_NLIMITS || (limit && limit->soft > limit->hard))
		return -EINVAL;
	if (limit && resource == RLIMIT_NOFILE && limit->hard > FD_MAX)
		return -EPERM;
	if (limit && limit->hard > target->process->rlimits[resource].hard &&
	    !cred_capable(t->cred, CAP_SYS_RESOURCE))
		return -EPERM;
	return 0;
}

/* The task that stands for the process may end while this yields. */
static int confine_process(struct task *t, struct process *p)
{
	for (struct task *live; (live = p == t->process ? t : process_live_task(p));) {
		SCOPED(task) struct task *held = task_get(live);

		TRY(memory_confine(t, held));
		if (held->state == TASK_ALIVE)
			break;
	}
	return 0;
}

/* `limit` may be NULL. */
static int exchange_limit(struct task *t, struct task *target, unsigned resource,
			  const struct abi_rlimit *limit, struct abi_rlimit *old)
{
	struct process *p = target->process;

	TRY(check_limit(t, target, resource, limit));
	if (limit && limit->soft != RLIM_INFINITY &&
	    (resource == RLIMIT_AS || resource == RLIMIT_DATA))
		TRY(confine_process(t, p) ?: check_limit(t, target, resource, limit));
	*old = p->rlimits[resource];
	if (!limit)
		return 0;
	p->rlimits[resource] = *limit;
	return resource == RLIMIT_CPU && !p->exiting ? timers_limit_changed(p) : 0;
}

SYSCALL(getrlimit)
{
	struct abi_rlimit limit;

	if (ARG_UINT(0) >= RLIM_NLIMITS)
		return -EINVAL;
	limit = t->process->rlimits[ARG_UINT(0)];
	return COPY_OUT(t, ARG_PTR(1), &limit);
}

SYSCALL(setrlimit)
{
	struct abi_rlimit limit, old;

	TRY(COPY_IN(t, &limit, ARG_PTR(1)));
	return exchange_limit(t, t, ARG_UINT(0), &limit, &old);
}

SYSCALL(prlimit64)
{
	struct abi_rlimit limit, old;

	if (ARG_ULONG(2))
		TRY(COPY_IN(t, &limit, ARG_PTR(2)));
	TASK_ARG(target, ARG_INT(0));

	TRY(exchange_limit(t, target, ARG_UINT(1), ARG_ULONG(2) ? &limit : NULL, &old));
	return COPY_OUT_OPTIONAL(t, ARG_PTR(3), &old);
}

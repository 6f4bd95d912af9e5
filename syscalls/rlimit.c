/* Resource limits. */
#include "sentry/kernel/timers.h"
#include "sentry/vfs/fdtable.h"
#include "syscalls/process.h"

static int set_limit(struct task *t, struct process *p, unsigned resource, struct abi_rlimit limit)
{
	if (resource >= RLIM_NLIMITS || limit.soft > limit.hard)
		return -EINVAL;
	if (resource == RLIMIT_NOFILE && limit.hard > FD_MAX)
		return -EPERM;
	if (limit.hard > p->rlimits[resource].hard && !cred_capable(t->cred, CAP_SYS_RESOURCE))
		return -EPERM;
	p->rlimits[resource] = limit;
	process_watch_memory(p);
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
	struct abi_rlimit limit;

	TRY(COPY_IN(t, &limit, ARG_PTR(1)));
	return set_limit(t, t->process, ARG_UINT(0), limit);
}

static int exchange_limit(struct task *t, pid_t nr, unsigned resource,
			  const struct abi_rlimit *limit, struct abi_rlimit *old)
{
	TASK_ARG(target, nr);

	if (target != t && !task_has_only_ids(target, t->cred->uid, t->cred->gid) &&
	    !cred_ns_capable(t->cred, target->cred->user_ns, CAP_SYS_RESOURCE))
		return -EPERM;
	if (resource >= RLIM_NLIMITS)
		return -EINVAL;
	*old = target->process->rlimits[resource];
	return limit ? set_limit(t, target->process, resource, *limit) : 0;
}

SYSCALL(prlimit64)
{
	struct abi_rlimit limit, old;

	if (ARG_ULONG(2))
		TRY(COPY_IN(t, &limit, ARG_PTR(2)));
	TRY(exchange_limit(t, ARG_INT(0), ARG_UINT(1), ARG_ULONG(2) ? &limit : NULL, &old));
	return COPY_OUT_OPTIONAL(t, ARG_PTR(3), &old);
}

/* The kernel's side of vfs/caller.h and vfs/owner.h. */
#include "sentry/vfs/caller.h"

#include "sentry/kernel/task.h"
#include "sentry/vfs/context.h"
#include "sentry/vfs/landlock.h"
#include "sentry/vfs/owner.h"
#include "sentry/vfs/policy.h"

const struct cred *caller_cred(void)
{
	const struct task *t = task_current();

	return t ? t->cred : cred_root();
}

struct path caller_root(void)
{
	const struct task *t = task_current();

	return t && t->fs ? t->fs->root : (struct path){ 0 };
}

struct file_policy *caller_file_policy(void)
{
	const struct task *t = task_current();

	return t ? t->container->file_policy : NULL;
}

struct users *caller_users(void)
{
	static struct users outsiders;
	const struct task *t = task_current();

	return t ? &t->container->users : &outsiders;
}

uint64_t caller_limit(int resource)
{
	const struct task *t = task_current();

	return t ? task_rlimit(t, resource) : RLIM_INFINITY;
}

uint64_t caller_quota(enum quota quota)
{
	const struct task *t = task_current();

	return t ? quota_for(quota, t->container->memory_size) : UINT64_MAX;
}

struct gofer *caller_payer(void)
{
	const struct task *t = task_current();

	return t ? t->container->payer : NULL;
}

uint64_t caller_memory_limit(void)
{
	const struct container_limits *limits =
		task_current() ? &task_current()->container->limits : NULL;

	return limits && limits->memory ? limits->memory + limits->swap : UINT64_MAX;
}

bool caller_is_dead(void)
{
	const struct task *t = task_current();

	return t && t->context && (t->killed || space_is_gone(context_space(t->context)));
}

void caller_raise(int signal)
{
	if (task_current())
		signal_self(task_current(), signal);
}

struct pid *caller_pid(void)
{
	return task_current() ? task_current()->process->pid : NULL;
}

struct pid *caller_pid_get(struct pid *pid)
{
	return pid_get(pid);
}

void caller_pid_put(struct pid *pid)
{
	pid_put(pid);
}

pid_t caller_sees(const struct pid *pid)
{
	return task_current() ? task_sees(task_current(), pid) : 0;
}

static bool may_signal(const struct cred *owner, const struct cred *target)
{
	if (!landlock_in_scope(owner, target, LANDLOCK_SIGNAL))
		return false;
	return !owner->euid || owner->euid == target->suid || owner->euid == target->uid ||
	       owner->uid == target->suid || owner->uid == target->uid;
}

static int send_to(const struct file_owner *owner, struct task *t, const struct abi_siginfo *info)
{
	if (owner->type == F_OWNER_TID)
		return signal_task(t, info, NULL);
	return signal_process(t->process, info, NULL);
}

/* A real-time signal that cannot be queued becomes a plain SIGIO. */
static void deliver_to(const struct file_owner *owner, struct task *t,
		       const struct abi_siginfo *info)
{
	if (t && may_signal(owner->cred, t->cred) && send_to(owner, t, info) < 0)
		send_to(owner, t, &(struct abi_siginfo){ .signo = SIGIO, .code = SI_KERNEL });
}

static struct abi_siginfo poll_info(int signal, int reason, int fd)
{
	static const int64_t bands[] = {
		[POLL_IN] = POLL_READABLE,
		[POLL_OUT] = POLL_WRITABLE | POLLWRBAND,
		[POLL_MSG] = POLL_READABLE | POLLMSG,
		[POLL_ERR] = POLLERR,
		[POLL_PRI] = POLLPRI | POLLRDBAND,
		[POLL_HUP] = POLLHUP | POLLERR,
	};
	const uint64_t with_own_codes =
		SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) |
		SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGSYS);
	struct abi_siginfo info = { .signo = signal, .code = SI_KERNEL };

	if (reason) {
		info.code = with_own_codes & SIGNAL_BIT(signal) ? SI_SIGIO : reason;
		info.poll.band = bands[reason];
		info.poll.fd = fd;
	}
	return info;
}

void owner_deliver(const struct file_owner *owner, int signal, int reason, int fd)
{
	struct abi_siginfo info = poll_info(signal, reason, fd);
	struct process *member;

	if (owner->type != F_OWNER_PGRP)
		deliver_to(owner, owner->pid->task, &info);
	else if (owner->pid->group)
		LIST_FOREACH(member, &owner->pid->group->members, in_group)
			deliver_to(owner, member->leader, &info);
}

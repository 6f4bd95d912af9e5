/* Giving a task credentials, directories, descriptors and namespaces of its own. */
#include "sentry/kernel/clone.h"

#include "lib/log.h"
#include "sentry/kernel/ipc/sem.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/context.h"
#include "sentry/vfs/fdtable.h"

#define UNSHARE_KNOWN                                                                              \
	(CLONE_NEW_ANY | CLONE_THREAD | CLONE_FS | CLONE_SIGHAND | CLONE_VM | CLONE_FILES |        \
	 CLONE_SYSVSEM)

uint64_t ns_kind_flag(enum ns_kind kind)
{
	static const uint64_t flags[NS_KINDS] = {
		[NS_USER] = CLONE_NEWUSER,     [NS_MOUNT] = CLONE_NEWNS,  [NS_PID] = CLONE_NEWPID,
		[NS_UTS] = CLONE_NEWUTS,       [NS_IPC] = CLONE_NEWIPC,   [NS_NET] = CLONE_NEWNET,
		[NS_CGROUP] = CLONE_NEWCGROUP, [NS_TIME] = CLONE_NEWTIME,
	};

	return flags[kind];
}

static int derive_cred(struct task *t, uint64_t unshared, const struct cred **ret)
{
	SCOPED(user_ns) struct user_ns *ns = NULL;
	struct cred *cred;

	if (!(unshared & CLONE_NEWUSER)) {
		*ret = cred_get(t->cred);
		return 0;
	}
	if (fs_context_is_chrooted(t->fs, t->ns->mount))
		return -EPERM;
	TRY(user_ns_create(t->cred, &ns));
	cred = cred_copy(t->cred);
	if (!cred)
		return -ENOMEM;
	cred_enter_user_ns(cred, ns);
	*ret = cred;
	return 0;
}

static int check_new_namespaces(const struct task *t, uint64_t unshared, const struct cred *cred)
{
	if (!cred_ns_capable(cred, cred->user_ns, CAP_SYS_ADMIN))
		return -EPERM;
	if ((unshared & CLONE_NEWPID) && t->ns->pid_for_children != task_pid_ns(t))
		return -EINVAL;
	if (unshared & CLONE_NEWTIME) {
		log_unsupported("time namespaces");
		return -EINVAL;
	}
	return 0;
}

static int derive_namespaces(struct task *t, uint64_t unshared, struct belongings *b)
{
	struct user_ns *owner = b->cred->user_ns;

	TRY(check_new_namespaces(t, unshared, b->cred));
	b->ns = ns_set_copy(t->ns);
	if (!b->ns)
		return -ENOMEM;
	for (enum ns_kind kind = NS_PID; kind < NS_KINDS; kind++)
		if (unshared & ns_kind_flag(kind))
			TRY(ns_set_renew(b->ns, kind, owner));
	if (unshared & CLONE_NEWNS) {
		TRY(mount_ns_copy(t->ns->mount, owner, b->fs, &b->ns->mount));
		mount_ns_put(t->ns->mount);
	}
	return 0;
}

int belongings_derive(struct task *t, uint64_t unshared, struct belongings *b)
{
	TRY(derive_cred(t, unshared, &b->cred));
	if (unshared & CLONE_FS)
		TRY(fs_context_copy(t->fs, &b->fs));
	else
		b->fs = fs_context_get(t->fs);
	if (unshared & CLONE_FILES)
		TRY(fdtable_copy(t->files, &b->files));
	else
		b->files = fdtable_get(t->files);
	if (unshared & CLONE_NEW_ANY & ~CLONE_NEWUSER)
		return derive_namespaces(t, unshared, b);
	b->ns = ns_set_get(t->ns);
	return 0;
}

void belongings_swap(struct belongings *b, struct task *t)
{
	const struct belongings old = { t->cred, t->fs, t->files, t->ns };

	if (t->sem_undo && t->ns->ipc != b->ns->ipc)
		sem_undo_exit(t);
	t->cred = b->cred;
	t->fs = b->fs;
	t->files = b->files;
	t->ns = b->ns;
	*b = old;
	task_update_shortcuts(t);
}

void belongings_drop(struct belongings *b)
{
	cred_drop(&b->cred);
	fs_context_drop(&b->fs);
	fdtable_drop(&b->files);
	ns_set_drop(&b->ns);
}

/* Threads, handlers and memory cannot be unshared: asking is fine only if they are not shared. */
static int check_unshare(const struct task *t, uint64_t flags)
{
	const struct process *p = t->process;

	if (flags & ~(uint64_t)UNSHARE_KNOWN)
		return -EINVAL;
	if ((flags & (CLONE_THREAD | CLONE_SIGHAND | CLONE_VM | CLONE_NEWUSER)) &&
	    (p->live_count > 1 || p->leader != t))
		return -EINVAL;
	if ((flags & (CLONE_SIGHAND | CLONE_VM)) && ref_count(&p->sighand->ref) > 1)
		return -EINVAL;
	return (flags & CLONE_VM) && mm_is_shared(t->mm) ? -EINVAL : 0;
}

int task_unshare(struct task *t, uint64_t flags)
{
	SCOPED(belongings) struct belongings b = { 0 };

	TRY(check_unshare(t, flags));
	if (flags & (CLONE_NEWUSER | CLONE_NEWNS))
		flags |= CLONE_FS;
	/* A table that is already the task's own stays, and with it the locks that it holds. */
	if (ref_count(&t->files->ref) == 1)
		flags &= ~(uint64_t)CLONE_FILES;
	TRY(belongings_derive(t, flags, &b));
	if (t->sem_undo && (flags & CLONE_SYSVSEM))
		sem_undo_exit(t);
	belongings_swap(&b, t);
	return 0;
}

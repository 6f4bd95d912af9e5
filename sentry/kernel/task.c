/* Making, finding and freeing tasks and processes. */
#include "sentry/kernel/internal.h"

#include "sentry/kernel/ipc/sem.h"
#include "sentry/kernel/ptrace.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/kernel/tree.h"
#include "sentry/mm/mm.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/context.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/landlock.h"

enum {
	TASKS_MAX = 32768, /* in a container with no pids limit */
	DEFAULT_TIMER_SLACK = 50 * NS_PER_US,
};

int task_create(struct container *c, struct task **ret)
{
	struct task *t;

	if (c->closed)
		return -ESRCH;
	if (c->task_count >= MIN(c->limits.pids ?: TASKS_MAX, (uint64_t)TASKS_MAX))
		return -EAGAIN;
	t = NEW(struct task);
	if (!t)
		return -ENOMEM;
	c->task_count++;
	ref_init(&t->ref);
	t->container = c;
	t->start_time = clock_monotonic();
	t->attention = true;
	t->altstack.flags = SS_DISABLE;
	t->sched.timer_slack = t->sched.default_timer_slack = DEFAULT_TIMER_SLACK;
	sigqueue_init(&t->signals);
	*ret = t;
	return 0;
}

int process_create(struct task *leader)
{
	struct process *p = NEW(struct process);

	if (!p)
		return -ENOMEM;
	ref_init(&p->ref);
	p->container = leader->container;
	p->pid = pid_get(leader->pid);
	p->leader = leader;
	p->exit_signal = SIGCHLD;
	TAILQ_INIT(&p->tasks);
	TAILQ_INIT(&p->children);
	sigqueue_init(&p->signals);
	leader->process = p;
	return 0;
}

/* The lists take a reference, which task_reap() drops. */
void task_publish(struct task *t)
{
	struct process *p = t->process;

	pid_get(t->pid)->task = task_get(t);
	TAILQ_INSERT_TAIL(&t->container->tasks, t, in_container);
	TAILQ_INSERT_TAIL(&p->tasks, t, in_process);
	t->container->forks++;
	p->live_count++;
	if (t != p->leader) {
		p->had_threads = true;
	} else if (task_sees(t, t->pid) == 1) {
		task_pid_ns(t)->init = p;
		p->unkillable = t->pid->level || !t->container->init_unprotected;
	}
}

/* The host has killed the stub, and the tasks may all be asleep here. */
static void stub_was_killed(struct waiter *w, uint32_t events)
{
	process_exit(CONTAINER_OF(w, struct process, stub_watch), SIGKILL);
}

static void process_attach_stub(struct process *p, struct stub *stub)
{
	p->stub = stub_get(stub);
	waiter_watch(&p->stub_watch, stub_casualty(stub), ALL_EVENTS, stub_was_killed);
}

void process_detach_stub(struct process *p)
{
	waiter_drop(&p->stub_watch);
	timer_cancel(&p->restraint);
	if (!p->stub)
		return;
	stub_resume(p->stub);
	stub_put(MOVE(p->stub));
}

void task_attach_context(struct task *t, struct context *context, struct mm *mm)
{
	t->context = context;
	t->mm = mm;
	t->page = context_page(context);
	atomic_store(&t->page->sigmask, t->resting_mask);
	if (!t->process->stub)
		process_attach_stub(t->process, context_stub(context));
	task_update_shortcuts(t);
}

void task_detach_context(struct task *t)
{
	if (!t->context)
		return;
	t->resting_mask = signal_mask(t);
	t->page = NULL;
	context_destroy(MOVE(t->context));
	t->was_undumpable = mm_program(t->mm)->dumpable != 1;
	mm_put(MOVE(t->mm));
}

void task_release_resources(struct task *t)
{
	task_detach_context(t);
	if (t->sem_undo)
		sem_undo_exit(t);
	if (t->files)
		fdtable_put(MOVE(t->files));
	if (t->fs)
		fs_context_put(MOVE(t->fs));
	if (t->ns)
		ns_set_put(MOVE(t->ns));
}

void task_discard(struct task *t)
{
	task_release_resources(t);
	if (t->process && t->process->leader == t && t->process->group)
		pgroup_leave(t->process);
	else if (t->pid)
		pid_detach(pid_get(t->pid));
	if (t->pid && task_sees(t, t->pid) == 1)
		task_pid_ns(t)->closed = true;
	t->container->task_count--;
	task_put(t);
}

struct task *task_get(struct task *t)
{
	ref_get(&t->ref);
	return t;
}

void task_put(struct task *t)
{
	if (!ref_put(&t->ref))
		return;
	if (t->process)
		process_put(t->process);
	seccomp_put(t->seccomp);
	cred_drop(&t->cred);
	pid_put(t->pid);
	heap_free(t);
}

struct process *process_get(struct process *p)
{
	ref_get(&p->ref);
	return p;
}

void process_put(struct process *p)
{
	if (!ref_put(&p->ref))
		return;
	if (p->sighand)
		sighand_put(p->sighand);
	process_detach_stub(p);
	if (p->unsettled)
		stub_put(p->unsettled);
	heap_free(p->launch);
	tree_put(p->tree);
	pid_put(p->pid);
	heap_free(p);
}

struct task *task_find(struct pid_ns *ns, pid_t nr)
{
	struct pid *pid = pid_find(ns, nr);

	return pid && pid->task ? task_get(pid->task) : NULL;
}

struct task *task_find_or_self(struct task *t, pid_t nr)
{
	return nr ? task_find(task_pid_ns(t), nr) : task_get(t);
}

static bool names_process(const struct pid *pid)
{
	return pid->task && pid->task->process->pid == pid;
}

struct process *process_next(struct pid_ns *ns, pid_t nr)
{
	for (struct pid *pid; (pid = pid_next(ns, nr)); nr = pid_nr(pid, ns) + 1)
		if (names_process(pid))
			return process_get(pid->task->process);
	return NULL;
}

struct task *process_live_task(const struct process *p)
{
	struct task *t;

	TAILQ_FOREACH(t, &p->tasks, in_process)
		if (t->state == TASK_ALIVE)
			break;
	return t;
}

int64_t task_deadline(struct task *t, int64_t duration)
{
	if (!t->restart.has_deadline)
		t->restart.deadline = deadline_after(duration);
	t->restart.has_deadline = true;
	return t->restart.deadline;
}

char task_state_letter(const struct task *t)
{
	if (t->state >= TASK_ZOMBIE)
		return 'Z';
	if (ptrace_is_stopped(t))
		return 't';
	if (t->stopped)
		return 'T';
	if (t->in_guest)
		return context_napping(t->context) ? 'S' : 'R';
	/* Whoever sees it sleep may count on its being in a call. */
	if (t->makes_way || (t->resting && !t->call_interrupted && !t->vfork_child))
		return 'R';
	return t->sleeper && t->sleeper->asleep ? 'S' : 'R';
}

void task_set_comm(struct task *t, const char *name)
{
	memset(t->comm, 0, sizeof(t->comm));
	memcpy(t->comm, name, strnlen(name, sizeof(t->comm) - 1));
}

void task_interrupt(struct task *t)
{
	t->attention = true;
	if (!t->sleeper)
		return;
	t->sleeper->interrupted = true;
	if (t->process->stop_signal || t->ptrace)
		process_restrain(t->process);
	if (t->in_guest)
		context_interrupt(t->context);
	else
		sleeper_wake(t->sleeper);
}

void task_update_shortcuts(struct task *t)
{
	const struct cred *cred = t->cred;
	uint32_t denied = t->shortcuts_denied | t->container->shortcuts_denied;

	if (!t->page)
		return;
	t->page->pid = (uint32_t)task_sees(t, t->process->pid);
	t->page->tid = (uint32_t)task_sees(t, t->pid);
	t->page->uid = uid_to_guest(cred->user_ns, cred->uid);
	t->page->euid = uid_to_guest(cred->user_ns, cred->euid);
	t->page->gid = gid_to_guest(cred->user_ns, cred->gid);
	t->page->egid = gid_to_guest(cred->user_ns, cred->egid);
	/* Ids that have no mapping yet change when someone writes one. */
	if (!cred->user_ns->uid_map.count || !cred->user_ns->gid_map.count)
		denied |= SHORTCUT_IDS;
	if (!mm_futex_shortcut(t->mm))
		denied |= SHORTCUT_FUTEX;
	atomic_store(&t->page->shortcuts, SHORTCUTS_ALL & ~denied);
	/* The whole address space must agree on where its futexes are. */
	if ((denied & SHORTCUT_FUTEX) && mm_futex_shortcut(t->mm))
		futex_end_shortcut(t);
}

void task_deny_shortcuts(struct task *t, uint32_t shortcuts)
{
	t->shortcuts_denied |= shortcuts;
	task_update_shortcuts(t);
}

/* Whoever owns a user namespace had every capability in it, and below it, already. */
static bool gains_capabilities(const struct cred *old, const struct cred *new)
{
	const struct user_ns *ns = new->user_ns;

	if (ns == old->user_ns)
		return new->cap_permitted & ~old->cap_permitted;
	while (ns && ns->parent != old->user_ns)
		ns = ns->parent;
	return !ns || ns->owner != old->euid;
}

static bool changes_privilege(const struct cred *old, const struct cred *new)
{
	return old->euid != new->euid || old->egid != new->egid || old->fsuid != new->fsuid ||
	       old->fsgid != new->fsgid || gains_capabilities(old, new);
}

void task_set_cred(struct task *t, const struct cred *cred)
{
	SCOPED(cred) const struct cred *old = t->cred;

	if (changes_privilege(old, cred)) {
		t->parent_death_signal = 0;
		if (t->mm)
			mm_program(t->mm)->dumpable = 0;
	}
	if (cred->uid != old->uid)
		t->over_user_limit = task_user_over_limit(t, cred->uid);
	t->cred = cred;
	task_update_shortcuts(t);
}

bool task_has_only_ids(const struct task *t, uid_t uid, gid_t gid)
{
	const struct cred *cred = t->cred;

	return cred->uid == uid && cred->euid == uid && cred->suid == uid && cred->gid == gid &&
	       cred->egid == gid && cred->sgid == gid;
}

const struct user_ns *task_memory_user_ns(const struct task *t)
{
	const struct user_ns *ns = t->cred->user_ns;

	while (ns->level > mm_program(t->mm)->user_ns_level)
		ns = ns->parent;
	return ns;
}

static bool dumpable_for(const struct task *target, const struct cred *cred)
{
	if (!target->mm)
		return !target->was_undumpable || cred_capable(cred, CAP_SYS_PTRACE);
	return mm_program(target->mm)->dumpable == 1 ||
	       cred_ns_capable(cred, task_memory_user_ns(target), CAP_SYS_PTRACE);
}

bool task_may_inspect(const struct task *t, const struct task *target, bool fs_ids)
{
	const struct cred *ours = t->cred, *theirs = target->cred;
	uint64_t caps = fs_ids ? ours->cap_effective : ours->cap_permitted;

	if (t->process == target->process)
		return true;
	if (!landlock_may_trace(ours, theirs) || !dumpable_for(target, ours))
		return false;
	if (cred_ns_capable(ours, theirs->user_ns, CAP_SYS_PTRACE))
		return true;
	if (!task_has_only_ids(target, fs_ids ? ours->fsuid : ours->uid,
			       fs_ids ? ours->fsgid : ours->gid))
		return false;
	return ours->user_ns == theirs->user_ns && !(theirs->cap_permitted & ~caps);
}

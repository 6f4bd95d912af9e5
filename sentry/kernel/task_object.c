/*
 * Tasks and their address spaces, in a snapshot. Saving a task does not yield and tasks are saved
 * first, so all of their signals and timers are of one moment.
 *
 * A task is published as soon as it is created, alive but with neither thread nor context.
 */
#include <linux/sched.h>

#include "sentry/kernel/exec.h"
#include "sentry/kernel/ns_parts.h"
#include "sentry/kernel/objects_private.h"
#include "sentry/kernel/ptrace_private.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/kernel/timers.h"
#include "sentry/mm/object.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/context.h"
#include "sentry/vfs/cred_object.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/objects.h"

#define MASK_FIELD(member) FIELD_BITS(struct task, member, ~SIGNALS_UNBLOCKABLE)

static const struct field task_fields[] = {
	TIME_FIELD(struct task, start_time),
	FIELD(struct task, no_new_privs),
	FIELD(struct task, over_user_limit),
	FIELD(struct task, personality),
	FIELD(struct task, mempolicy),
	FIELD_IN(struct task, sched.policy, 0, SCHED_IDLE),
	FIELD_IN(struct task, sched.priority, 0, 99),
	FIELD_IN(struct task, sched.nice, -20, 19),
	FIELD_IN(struct task, sched.io_priority, 0, UINT16_MAX),
	FIELD(struct task, sched.reset_on_fork),
	FIELD(struct task, sched.timer_slack),
	FIELD(struct task, sched.default_timer_slack),
	FIELD(struct task, sched.excluded_cpus),
	FIELD_IN(struct task, exit_status, 0, UINT16_MAX),
	SIGNAL_FIELD(struct task, parent_death_signal),
	FIELD(struct task, futex.awaited),
	FIELD(struct task, futex.released),
	{ 0 },
};

/* Those that mean nothing in a zombie. */
static const struct field running_fields[] = {
	ADDRESS_FIELD(struct task, futex.clear_child_tid),
	ADDRESS_FIELD(struct task, futex.robust_list),
	FIELD(struct task, call.nr),
	FIELD(struct task, call.arg[0]),
	FIELD(struct task, call.arg[1]),
	FIELD(struct task, call.arg[2]),
	FIELD(struct task, call.arg[3]),
	FIELD(struct task, call.arg[4]),
	FIELD(struct task, call.arg[5]),
	FIELD(struct task, call_interrupted),
	FIELD(struct task, call_was_nap),
	FIELD(struct task, regs_replaced),
	FIELD(struct task, stopped),
	FIELD(struct task, restart.has_deadline),
	FIELD(struct task, restart.deadline),
	FIELD_IN(struct task, restart.done, 0, INT32_MAX),
	MASK_FIELD(saved_mask),
	FIELD(struct task, restore_mask),
	FIELD(struct task, altstack.base),
	FIELD(struct task, altstack.flags),
	FIELD(struct task, altstack.size),
	FIELD(struct task, last_fault.address),
	FIELD(struct task, last_fault.trap_number),
	FIELD(struct task, last_fault.error_code),
	{ 0 },
};

static void save_running(struct saver *s, struct task *t)
{
	save_fields(s, t, running_fields);
	save_ref(s, &mm_object, t->mm);
	save_ref(s, &fdtable_object, t->files);
	save_ref(s, &fs_context_object, t->fs);
	save_ref(s, &ns_set_object, t->ns);
	save_ref(s, &sem_undo_object, t->sem_undo);
	save_ref(s, &task_object, t->vfork_child);
	save_filters(s, t->seccomp);
	save_regs(s, context_regs(t->context));
	save_fpu(s, ptrace_is_stopped(t) ? t->ptrace->fpu : t->fpu_at_rest);
	save_int(s, context_nap_deadline(t->context));
	save_int(s, t->cpu_time_at_rest);
}

static int save_task(struct saver *s, void *object)
{
	struct task *t = object;
	struct process *p = t->process;
	const struct ptrace *tie;

	if (t->container != saver_container(s) || t->state == TASK_REAPED)
		return save_refuse(s, "a reference to a task that is not the container's");
	if (t->state < TASK_ZOMBIE && !t->fpu_at_rest && !ptrace_is_stopped(t))
		return save_refuse(
			s, "a process that has only just started, or for which memory is short");
	save_ref(s, &pid_object, t->pid);
	save_ref(s, &task_cred_object, t->cred);
	save_ref(s, &task_object, t == p->leader ? NULL : p->leader);
	save_string(s, t->comm);
	save_fields(s, t, task_fields);
	save_uint(s, signal_mask(t));
	save_uint(s, t->state == TASK_ZOMBIE);
	if (t == p->leader)
		save_process_head(s, p);
	save_body(s);
	if (t == p->leader)
		save_process_body(s, p);
	save_sigqueue(s, &t->signals);
	if (t->state == TASK_ALIVE)
		save_running(s, t);
	LIST_FOREACH(tie, &p->tracees, link)
		if (tie->tracer == t)
			save_also(s, &ptrace_object, tie);
	return 0;
}

static int join_process(struct loader *l, struct task *t, const struct task *leader)
{
	TRY(load_require(l,
			 task_pid_ns(t) == task_pid_ns(leader) && !t->dormant->ended &&
				 !task_pid_ns(t)->closed,
			 "it does not fit its process"));
	TRY(load_claim_pid(l, t->pid));
	t->process = process_get(leader->process);
	task_publish(t);
	return 0;
}

static int load_task_head(struct loader *l, struct task *t)
{
	struct pid *pid = load_ref(l, &pid_object);
	const struct cred *cred = load_ref(l, &task_cred_object);
	const struct task *leader = load_optional(l, &task_object);
	uint64_t online = t->container->cpu_count < 64 ? BIT(t->container->cpu_count) - 1 : ~0ul;

	TRY(load_require(l, pid && !pid->task, "its pid has a task already"));
	t->pid = pid_get(pid);
	t->cred = cred_get(cred);
	t->held = true;
	task_set_comm(t, load_string(l, TASK_COMM_SIZE - 1));
	load_fields(l, t, task_fields);
	t->no_new_privs |= loader_terms(l)->config->no_new_privs;
	t->sched.excluded_cpus &= online & ~t->sched.excluded_cpus ? online : 0;
	t->resting_mask = load_uint(l, UINT64_MAX) & ~SIGNALS_UNBLOCKABLE;
	t->dormant->ended = load_bool(l);
	TRY(load_status(l));
	return leader ? join_process(l, t, leader) : load_process_head(l, t);
}

/* One that was published stays in the container even if this fails, as all the others do. */
static int create_task(struct loader *l, void **ret)
{
	SCOPED(task) struct task *t = NULL;
	int error = task_create(loader_container(l), &t);

	if (error == -EAGAIN)
		return error_set(error, "the snapshot has more tasks than the pids limit allows");
	TRY(error);
	t->dormant = NEW(struct dormant);
	error = t->dormant ? load_task_head(l, t) : -ENOMEM;
	if (!t->pid || t->pid->task != t) {
		t->container->task_count--;
		heap_free(t->dormant);
	}
	*ret = error ? NULL : MOVE(t);
	return error;
}

static int tie_vfork(struct loader *l, struct task *t, struct task *child)
{
	if (!child)
		return load_status(l);
	TRY(load_require(l, child != t && !child->vfork_parent && !child->dormant->ended,
			 "its vfork is malformed"));
	t->vfork_child = child;
	child->vfork_parent = t;
	return 0;
}

static int load_belongings(struct loader *l, struct task *t)
{
	struct mm *mm = load_ref(l, &mm_object);
	struct fdtable *files = load_ref(l, &fdtable_object);
	struct fs_context *fs = load_ref(l, &fs_context_object);
	struct ns_set *ns = load_ref(l, &ns_set_object);
	struct sem_undo_list *undo = load_optional(l, &sem_undo_object);

	TRY(load_require(l, ns && pid_ns_contains(task_pid_ns(t), ns->pid_for_children),
			 "its children would be outside its pid namespace"));
	t->dormant->mm = mm_get(mm);
	t->files = fdtable_get(files);
	t->fs = fs_context_get(fs);
	t->ns = ns_set_get(ns);
	if (undo)
		sem_undo_object.get(t->sem_undo = undo);
	return 0;
}

static int load_running(struct loader *l, struct task *t)
{
	load_fields(l, t, running_fields);
	t->restarting = t->call_interrupted;
	TRY(load_belongings(l, t));
	TRY(tie_vfork(l, t, load_optional(l, &task_object)));
	struct seccomp *filters = load_filters(l);

	if (filters)
		seccomp_attach(t, filters);
	load_regs(l, &t->dormant->regs);
	load_fpu(l, t->dormant->fpu);
	t->dormant->nap_deadline = load_int(l, 0, FOREVER);
	t->past_cpu_time = load_int(l, 0, FOREVER / 4);
	return 0;
}

static int fill_task(struct loader *l, void *object)
{
	struct task *t = object;

	if (t == t->process->leader)
		TRY(load_process_body(l, t->process));
	TRY(load_sigqueue(l, &t->signals, t));
	return t->dormant->ended ? 0 : load_running(l, t);
}

static bool process_has_ended(const struct process *p)
{
	return p->leader->dormant->ended && p->live_count == 1;
}

static int finish_task(struct loader *l, void *object)
{
	const struct task *t = object, *first = TAILQ_FIRST(&t->process->tasks);
	const struct process *p = t->process, *init = pid_ns_of(p->pid)->init;
	bool ended = process_has_ended(p);

	first = first->dormant->ended ? TAILQ_NEXT(first, in_process) : first;
	if (!t->dormant->ended)
		TRY(timers_limit_changed(t->process));
	TRY(load_require(l, t->dormant->ended || t->dormant->mm == first->dormant->mm,
			 "its process has two address spaces"));
	TRY(load_require(l, !ended || (p->parent && TAILQ_EMPTY(&p->children) && !p->timers),
			 "a zombie has more than its status"));
	return load_require(l, pid_ns_of(p->pid)->closed == process_has_ended(init),
			    "its pid namespace and its init disagree");
}

OBJECT_REFERENCES(task)
OBJECT_TYPE(task_object) = {
	"task", NULL, save_task, create_task, fill_task, finish_task, task_hold, task_release,
};

static int save_mm(struct saver *s, void *object)
{
	const struct task *t;

	TAILQ_FOREACH(t, &saver_container(s)->tasks, in_container)
		if (t->mm == object)
			break;
	if (!t)
		return save_refuse(s, "the memory of a process that has exited");
	SCOPED(stub) struct stub *stub = stub_get(t->process->stub);

	save_mm_head(s, object);
	save_body(s);
	save_file(s, exec_file_of(object));
	return save_mappings(s, object, stub);
}

static int create_mm(struct loader *l, void **ret)
{
	return load_mm_head(l, (struct mm **)ret);
}

static int fill_mm(struct loader *l, void *object)
{
	struct file *executable = load_ref(l, &file_object);

	TRY(load_status(l));
	exec_set_file(object, executable);
	return load_mappings(l, object, load_mappable);
}

/* Only a task's address space gets a stub. */
static int finish_mm(struct loader *l, void *object)
{
	const struct task *t;

	TAILQ_FOREACH(t, &loader_container(l)->tasks, in_container)
		if (t->dormant->mm == object)
			break;
	return load_require(l, t, "no task has it");
}

OBJECT_REFERENCES(mm)
OBJECT_TYPE(mm_object) = {
	"mm", NULL, save_mm, create_mm, fill_mm, finish_mm, mm_hold, mm_release,
};

/* The tie between a tracer and a tracee, in a snapshot. Its `phase` stands for the tracee's stack.
 */
#include <limits.h>

#include "sentry/kernel/objects_private.h"
#include "sentry/kernel/ptrace_private.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/cred.h"
#include "sentry/vfs/cred_object.h"

static const struct field tie_fields[] = {
	FIELD(struct ptrace, tid),
	FIELD(struct ptrace, privileged),
	FIELD(struct ptrace, seized),
	FIELD_BITS(struct ptrace, options, PTRACE_O_MASK & ~PTRACE_O_SUSPEND_SECCOMP),
	FIELD(struct ptrace, resumed_by),
	FIELD(struct ptrace, interrupt),
	FIELD(struct ptrace, entered_handler),
	FIELD(struct ptrace, vforked),
	FIELD_IN(struct ptrace, event, 0, PTRACE_EVENT_SECCOMP),
	FIELD(struct ptrace, event_message),
	FIELD(struct ptrace, in_group_stop),
	FIELD(struct ptrace, stopped),
	FIELD(struct ptrace, listening),
	FIELD(struct ptrace, unreported),
	FIELD_IN(struct ptrace, stop.status, 0, UINT16_MAX),
	FIELD(struct ptrace, stop.has_info),
	FIELD(struct ptrace, stop.message),
	SIGNAL_FIELD(struct ptrace, stop.resume_signal),
	FIELD(struct ptrace, regs_changed),
	FIELD(struct ptrace, own_trap_flag),
	FIELD_IN(struct ptrace, phase, PHASE_NONE, PHASE_SIGNAL),
	FIELD(struct ptrace, emulated),
	FIELD(struct ptrace, result),
	{ 0 },
};

static int save_tie(struct saver *s, void *object)
{
	const struct ptrace *p = object;
	const struct task *t = p->tracee;

	if (!p->tracer)
		return save_refuse(s, "a process whose tracer has just gone");
	save_ref(s, &task_object, p->tracer);
	save_ref(s, &task_object, t->state == TASK_REAPED ? NULL : t);
	if (t->state == TASK_REAPED) {
		save_ref(s, &process_object, t->process);
		save_ref(s, &pid_object, t->pid);
		save_ref(s, &task_cred_object, t->cred);
	}
	save_body(s);
	save_uint(s, p->ended);
	save_fields(s, p, tie_fields);
	save_siginfo(s, &p->stop.info);
	save_regs(s, &p->regs);
	return 0;
}

/* All that is left of a thread whose end the tracer has yet to hear of. */
static int load_reaped(struct loader *l, struct task **ret)
{
	struct process *process = load_ref(l, &process_object);
	struct pid *pid = load_ref(l, &pid_object);
	const struct cred *cred = load_ref(l, &task_cred_object);
	struct task *t;

	TRY(load_status(l) ?: task_create(loader_container(l), &t));
	t->container->task_count--;
	t->state = TASK_REAPED;
	t->process = process_get(process);
	t->pid = pid_get(pid);
	t->cred = cred_get(cred);
	*ret = t;
	return 0;
}

static int create_tie(struct loader *l, void **ret)
{
	struct task *tracer = load_ref(l, &task_object), *listed = load_optional(l, &task_object);
	SCOPED(task) struct task *tracee = listed ? task_get(listed) : NULL;

	TRY(tracee ? load_status(l) : load_reaped(l, &tracee));
	TRY(load_require(
		l, !tracee->ptrace && !tracer->dormant->ended && tracer->process != tracee->process,
		"its tasks do not fit"));
	TRY(ptrace_attach(tracer, tracee, false, 0));
	*ret = ptrace_get(tracee->ptrace);
	return 0;
}

static bool fits_tracee(const struct ptrace *p)
{
	const struct task *t = p->tracee;
	bool leads = t->process->leader == t;

	if (t->state == TASK_REAPED || t->dormant->ended)
		return !p->stopped && !p->listening && p->phase == PHASE_NONE &&
		       p->ended == (!leads || t->process->live_count == 1);
	return !p->ended && (!p->stopped || p->phase != PHASE_NONE);
}

static int fill_tie(struct loader *l, void *object)
{
	struct ptrace *p = object;
	struct task *t = p->tracee;

	p->ended = load_bool(l);
	load_fields(l, p, tie_fields);
	load_siginfo(l, &p->stop.info);
	load_regs(l, &p->regs);
	TRY(load_require(l, fits_tracee(p), "it does not fit its tracee"));
	p->privileged &= cred_ns_capable(loader_cred(l), t->cred->user_ns, CAP_SYS_PTRACE) ||
			 t->cred->user_ns->parent;
	if (!p->ended)
		return 0;
	t->ptrace = NULL;
	if (t->process->leader == t)
		t->process->exit_withheld = true;
	return 0;
}

static int finish_tie(struct loader *l, void *object)
{
	struct ptrace *p = object;

	if (p->stopped)
		memcpy(p->fpu, p->tracee->dormant->fpu, sizeof(p->fpu));
	return load_require(l, p->phase != PHASE_SECCOMP || p->tracee->seccomp,
			    "it has stopped for a filter that is not there");
}

OBJECT_REFERENCES(ptrace)
OBJECT_TYPE(ptrace_object) = {
	"ptrace", NULL, save_tie, create_tie, fill_tie, finish_tie, ptrace_hold, ptrace_release,
};

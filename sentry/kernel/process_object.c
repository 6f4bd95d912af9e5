/*
 * A process, in the record of its leader. Its head refers to its parent and to the init of its pid
 * namespace, so the family is a tree, and no namespace has a process but no init.
 */
#include "sentry/kernel/objects_private.h"
#include "sentry/vfs/cred.h"
#include "sentry/vfs/cred_object.h"
#include "sentry/vfs/fdtable.h"

#define OOM_FIELD(member) FIELD_IN(struct process, member, -1000, 1000)

static const struct field process_fields[] = {
	FIELD(struct process, has_terminal),
	FIELD(struct process, has_executed),
	FIELD(struct process, had_threads),
	FIELD(struct process, is_subreaper),
	FIELD(struct process, thp_disabled),
	OOM_FIELD(oom_score_adj),
	OOM_FIELD(oom_score_adj_min),
	FIELD(struct process, membarriers),
	SIGNAL_FIELD(struct process, stop_signal),
	FIELD(struct process, stop_complete),
	FIELD(struct process, stop_unreported),
	FIELD(struct process, continue_unreported),
	FIELD_IN(struct process, exit_status, 0, UINT16_MAX),
	FIELD_IN(struct process, exit_signal, 0, UINT8_MAX),
	FIELD(struct process, reads.calls),
	FIELD(struct process, reads.bytes),
	FIELD(struct process, writes.calls),
	FIELD(struct process, writes.bytes),
	{ 0 },
};

/* The init that must exist before it can; NULL for the container's. */
static struct process *init_above(const struct pid *pid)
{
	struct pid_ns *ns = pid_ns_of(pid);

	if (pid_nr(pid, ns) == 1)
		ns = ns->parent;
	return ns ? ns->init : NULL;
}

void save_process_head(struct saver *s, const struct process *p)
{
	const struct process *init = init_above(p->pid);

	save_ref(s, &task_object, init ? init->leader : NULL);
	save_ref(s, &task_object, p->parent_task);
	save_ref(s, &sighand_object, p->sighand);
	save_ref(s, &pid_object, p->group->pid);
	save_ref(s, &session_object, p->group->session);
	save_fields(s, p, process_fields);
	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		save_uint(s, p->rlimits[resource].soft);
		save_uint(s, p->rlimits[resource].hard);
	}
}

/* No limit comes back above the restorer's, unless the restorer could raise it too. */
static void load_limits(struct loader *l, struct process *p)
{
	const struct launch_config *config = loader_terms(l)->config;
	bool may_raise = cred_capable(loader_cred(l), CAP_SYS_RESOURCE);

	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		uint64_t soft = load_uint(l, UINT64_MAX), hard = load_uint(l, UINT64_MAX);
		uint64_t most = config->rlimits[resource].hard;

		if (may_raise)
			most = resource == RLIMIT_NOFILE ? MAX(most, FD_MAX) : UINT64_MAX;
		hard = MIN(hard, most);
		p->rlimits[resource] = (struct abi_rlimit){ MIN(soft, hard), hard };
	}
	if (may_raise)
		return;
	p->oom_score_adj = MAX(p->oom_score_adj, config->oom_score_adj);
	p->oom_score_adj_min = MAX(p->oom_score_adj_min, config->oom_score_adj);
}

static bool fits_family(const struct pid *pid, const struct task *init, const struct task *parent)
{
	struct pid_ns *ns = pid_ns_of(pid), *above = pid_nr(pid, ns) == 1 ? ns->parent : ns;

	if (!above)
		return !init && !parent;
	if (!init || above->init != init->process || above->closed)
		return false;
	for (struct pid_ns *outer = ns->parent; outer; outer = outer->parent)
		if (pid_nr(pid, outer) == 1)
			return false;
	return !parent || pid_ns_contains(task_pid_ns(parent), above);
}

int load_process_head(struct loader *l, struct task *leader)
{
	struct task *init = load_optional(l, &task_object);
	struct task *parent = load_optional(l, &task_object);
	struct sighand *sighand = load_ref(l, &sighand_object);
	struct pid *group = load_ref(l, &pid_object);
	struct session *session = load_ref(l, &session_object);

	TRY(load_require(l, fits_family(leader->pid, init, parent), "its family is malformed"));
	TRY(process_create(leader));
	struct process *p = leader->process;

	p->sighand = sighand_get(sighand);
	load_fields(l, p, process_fields);
	load_limits(l, p);
	TRY(load_enter_group(l, p, group, session));
	if (load_claim_pid(l, leader->pid) < 0) {
		pgroup_leave(p);
		return load_status(l);
	}
	task_publish(leader);
	if (parent)
		process_set_parent(p, parent->process, parent);
	return 0;
}

void save_process_body(struct saver *s, struct process *p)
{
	struct usage used;

	process_usage(p, &used);
	save_usage(s, &used);
	save_usage(s, &p->children_usage);
	save_sigqueue(s, &p->signals);
	save_timers(s, p);
}

int load_process_body(struct loader *l, struct process *p)
{
	load_usage(l, &p->past_usage);
	load_usage(l, &p->children_usage);
	TRY(load_sigqueue(l, &p->signals, p->leader));
	return load_timers(l, p);
}

/* For others to refer to. */
static int save_process(struct saver *s, void *object)
{
	const struct process *p = object;

	if (!p->leader)
		return save_refuse(s, "a reference to a process that has been reaped");
	save_ref(s, &task_object, p->leader);
	return 0;
}

static int create_process(struct loader *l, void **ret)
{
	const struct task *leader = load_ref(l, &task_object);

	TRY(load_status(l));
	*ret = process_get(leader->process);
	return 0;
}

OBJECT_REFERENCES(process)
OBJECT_TYPE(process_object) = {
	"process",           .save = save_process,   .create = create_process,
	.get = process_hold, .put = process_release,
};

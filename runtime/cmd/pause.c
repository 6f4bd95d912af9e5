/* `pause` and `resume`. The host freezes the whole sandbox, so no stub has to obey. */
#include "lib/log.h"
#include "runtime/cgroup/live.h"
#include "runtime/cmd/engine.h"
#include "runtime/container/record.h"

static int move_gofer(struct arena *a, const struct found *member, const struct cgroup *to)
{
	SCOPED(child) struct child gofer = { 0 };

	TRY(child_find(a, &member->record.gofer, &gofer));
	return gofer.pid ? cgroup_join_freezer(a, to, gofer.pid) : 0;
}

static bool is_member(const struct found *found)
{
	return found->record.pod.sentry.pid;
}

/*
 * A pod's Sentry runs on, and a call of the member's that waits for its gofer may hold a lock that
 * the others need. So that gofer waits with the Sentry, but only while the member is frozen.
 */
static int spare_gofer(const struct invocation *call, const struct found *member)
{
	SCOPED(found) struct found sandbox = { 0 };

	TRY(record_find(call->arena, call->options->root, member->record.pod.id, &sandbox));
	return move_gofer(call->arena, member, &sandbox.cgroup);
}

/* Under cgroup v1 a sandbox that has been killed meanwhile would stay frozen in place of dying. */
static int freeze(struct arena *a, const struct found *found)
{
	if (!child_is_doomed(a, &found->sentry)) {
		TRY(cgroup_freeze(a, &found->cgroup));
		if (!child_is_doomed(a, &found->sentry))
			return 0;
		TRY(cgroup_thaw(a, &found->cgroup));
	}
	return error_set(-ESRCH, "container not running");
}

static int run_pause(const struct invocation *call)
{
	SCOPED(found) struct found found = { 0 };
	SCOPED(record_lock) struct record_lock lock = { 0 };

	TRY(record_find(call->arena, call->options->root, call->args.at[0], &found));
	if (found.status != OCI_RUNNING && found.status != OCI_CREATED)
		return error_set(-ESRCH, "container not running");
	/* While we hold it, the cgroup of a living Sentry cannot pass to a later container. */
	TRY(record_lock(&found.dir, &lock));
	TRY(freeze(call->arena, &found));
	if (is_member(&found) && spare_gofer(call, &found) < 0)
		log_warning("its gofer is frozen too: %s", error_message());
	return 0;
}

static int run_resume(const struct invocation *call)
{
	SCOPED(found) struct found found = { 0 };
	SCOPED(record_lock) struct record_lock lock = { 0 };

	TRY(record_find(call->arena, call->options->root, call->args.at[0], &found));
	if (found.status != OCI_PAUSED)
		return error_set(-EINVAL, "container not paused");
	if (is_member(&found))
		TRY(record_lock(&found.dir, &lock)
			    ?: move_gofer(call->arena, &found, &found.cgroup));
	return cgroup_thaw(call->arena, &found.cgroup);
}

const struct command pause_command = {
	"pause", "ID", "freeze every process of a container", NULL, 1, 1, .run = run_pause,
};

const struct command resume_command = {
	"resume", "ID", "let a paused container go on", NULL, 1, 1, .run = run_resume,
};

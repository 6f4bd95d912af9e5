/*
 * A member's way into its pod's Sentry, and its stubs' way into its cgroup.
 *
 * The Sentry forks a template for the member and names it. It may be lying, so the number is never
 * used on the host: it only chooses among the Sentry's own children in the sandbox's own cgroup. No
 * helper enters the Sentry's pid namespace for this, since the gofer would open its memory.
 */
#include <signal.h>
#include <stdlib.h>

#include "gofer/fs/gofer.h"
#include "lib/fd.h"
#include "runtime/cgroup/live.h"
#include "runtime/container/channel.h"
#include "runtime/container/pod.h"
#include "runtime/container/spawn.h"
#include "runtime/files.h"
#include "sentry/control/control.h"

enum {
	STUB_EXIT_MS = 5000,
	OOM_SCORE_MAX = 1000,
	OOM_SCORE_RAISE = 500, /* so that the host kills a guest's process before one of ours */
};

static const char *any_dir(const struct cgroup *cg)
{
	return cgroup_dir(cg, CGROUP_FREEZER) ?: cg->dirs[CGROUP_UNIFIED];
}

int pod_stubs(struct arena *a, pid_t sentry, const struct cgroup *cg, pid_list *ret)
{
	string_list lines;

	if (!any_dir(cg))
		return error_set(-EOPNOTSUPP,
				 "the container has no cgroup to find its processes by");
	TRY(cgroup_processes(a, any_dir(cg), &lines));
	FOR_EACH(line, lines) {
		SCOPED(arena) struct arena scratch = { 0 };
		pid_t pid = (pid_t)strtol(*line, NULL, 10);

		if (child_status_number(&scratch, pid, "PPid") == sentry)
			ARENA_APPEND(a, *ret, pid);
	}
	return 0;
}

static int move_template(const struct spawn *s, const struct child *template)
{
	struct json_optional score = s->request->config.process.oom_score_adj;
	struct arena *a = s->arena;

	for (size_t i = 0; i < CGROUP_HIERARCHIES && !child_exits_within(template, 0); i++) {
		const char *dir = s->cgroup->dirs[i];

		if (dir)
			TRY_AS(write_setting(AT_FDCWD, arena_printf(a, "%s/cgroup.procs", dir),
					     arena_printf(a, "%d", template->pid)),
			       "move the container's template to %s", dir);
	}
	if (score.set && !child_exits_within(template, 0))
		TRY_AS(write_setting(
			       AT_FDCWD, arena_printf(a, "/proc/%d/oom_score_adj", template->pid),
			       arena_printf(a, "%ld",
					    MIN(score.value + OOM_SCORE_RAISE, OOM_SCORE_MAX))),
		       "process.oomScoreAdj: set it");
	return child_exits_within(template, 0)
		       ? error_set(-ESRCH, "the container's template has died")
		       : 0;
}

static int place_template(const struct spawn *s, pid_t named)
{
	const struct found *sandbox = s->request->pod.sandbox;
	pid_list stubs = { 0 };

	if (!any_dir(s->cgroup))
		return 0;
	TRY_IN(pod_stubs(s->arena, sandbox->sentry.pid, &sandbox->cgroup, &stubs),
	       "its pod's sandbox");
	FOR_EACH(pid, stubs) {
		SCOPED(child) struct child template = { 0 };

		if (child_hold_offspring(s->arena, sandbox->sentry.pid, *pid, &template) &&
		    child_status_number(s->arena, *pid, "NSpid") == named)
			return move_template(s, &template);
	}
	return error_set(-EBADMSG, "the pod's kernel has named a template that it does not have");
}

/* Returns the number that the Sentry gives its new template. */
static int request_join(int control, const int fds[JOIN_FD_COUNT])
{
	struct control_message message = control_message_of(CONTROL_JOIN, 0);

	TRY_AS(channel_send_rights(control, &message, control_message_size(&message), fds,
				   JOIN_FD_COUNT),
	       "talk to the pod's kernel");
	TRY(channel_receive(control, &message));
	if (message.kind == CONTROL_JOINED && message.value > 0)
		return message.value;
	return error_set(-EIO, "the pod's kernel refuses: %s", message.text);
}

int pod_join(struct spawn *s, struct child *stand_in)
{
	int pair[2];

	TRY(channel_pair(pair));
	SCOPED(fd) int own_end = s->stand_in = pair[0];
	SCOPED(fd) int sentry_end = pair[1];
	SCOPED(fd) int ready = TRY(spawn_stand_in(s, stand_in));
	SCOPED(fd) int control = TRY(record_connect(&s->request->pod.sandbox->dir));
	const int fds[] = { [JOIN_FD_GOFER] = s->link[1],
			    [JOIN_FD_LISTENER] = s->listener,
			    [JOIN_FD_STAND_IN] = sentry_end };

	/* The sandbox's gofer alone opens the files of stubs. */
	TRY_AS(gofer_send_proc(s->link[1], -1), "talk to the gofer");
	TRY(place_template(s, TRY(request_join(control, fds))));
	int result = channel_await(ready, NULL);

	return result == -EPIPE ? fd_move(&control) : result ?: -EBADMSG;
}

static bool is_listed(const string_list *list, const char *text)
{
	FOR_EACH(item, *list) {
		if (!strcmp(*item, text))
			return true;
	}
	return false;
}

/* A cgroup that was there before may hold the stubs of other members. A scope never was. */
static bool has_own_cgroup(const struct oci_record *member, const struct cgroup *cg)
{
	return any_dir(cg) && (member->scope.unit || is_listed(&member->cgroups_made, any_dir(cg)));
}

void pod_await_stubs(struct arena *a, const struct oci_record *member)
{
	struct cgroup cg = cgroup_adopt(a, &member->cgroups);
	pid_t sentry = (pid_t)member->pod.sentry.pid;
	int patience = STUB_EXIT_MS;
	pid_list stubs = { 0 };

	if (!sentry || !has_own_cgroup(member, &cg) || pod_stubs(a, sentry, &cg, &stubs) < 0)
		return;
	FOR_EACH(pid, stubs) {
		SCOPED(child) struct child stub = { 0 };

		if (!child_hold_offspring(a, sentry, *pid, &stub) ||
		    child_exits_within(&stub, patience))
			continue;
		patience = 0;
		child_signal(&stub, SIGKILL);
		child_exits_within(&stub, STUB_EXIT_MS);
	}
}

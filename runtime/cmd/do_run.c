/* A sandbox of `do` lives with its caller, or with a keeper that the caller leaves behind. */
#include <stdio.h>

#include "lib/fd.h"
#include "runtime/cmd/do.h"
#include "runtime/container/attend.h"
#include "runtime/container/beside.h"
#include "runtime/container/detached.h"
#include "runtime/container/ending.h"
#include "runtime/container/governed.h"
#include "runtime/container/userns.h"

/* Names are their caller's alone, but cgroups are the whole host's. */
static int choose_names(struct arena *a, const struct do_life *life,
			struct sandbox_request *request)
{
	struct oci_linux *platform = &request->config.platform;
	const char *unique;

	TRY(detached_name_cgroup(a, request, &unique));
	request->id = life->name ?: unique;
	/* If we are killed, a record is what lets a later sweep find the cgroup. */
	request->named = life->name || life->detach || request->runs_beside ||
			 cgroup_limits_wanted(&platform->resources) ||
			 governed_wants_cgroup(a, request);
	if (!request->named)
		platform->cgroups_path = NULL;
	return TRY_IN(oci_id_check(request->id), "--name");
}

static int attend_sandbox(struct sandbox *s, struct sandbox_request *request,
			  const struct do_life *life, int *ending)
{
	struct report *report = life->report;
	SCOPED(fd) int signals = TRY(attend_prepare(true));

	TRY(guest_fds_inherit(0, &request->fds));
	TRY(console_open(&(struct console_request){ &request->config.process }, &request->fds,
			 &s->console));
	TRY(beside_create(s, request));
	if (request->named)
		*ending = TRY(ending_open(&s->dir));
	if (request->named && !life->name)
		ending_disown(*ending);
	report_begin(s->arena, report, &s->record.cgroups);
	int status = beside_start(s, request) ?: sandbox_attend(s, signals);

	report_end(report, watchdog_fired(&s->watchdog, status));
	return report->timed_out ? EXIT_TIMED_OUT : status;
}

static int run_attached(struct sandbox *s, struct sandbox_request *request,
			const struct do_life *life)
{
	SCOPED(fd) int ending = -1;

	TRY(time_limit_of("--timeout", life->timeout,
			  policy_limits_of(&request->policies).exec_timeout_ms,
			  &request->timeout_ms));
	request->measured = life->report->path;
	int result = sandbox_finish(s, attend_sandbox(s, request, life, &ending));

	if (ending >= 0)
		ending_write(ending, result < 0 ? EXIT_OUR_FAILURE : result);
	return result;
}

/* The main process lives as long as the sandbox, so a timeout is one more bound on that. */
static int choose_ttl(const struct do_life *life, const struct sandbox_request *request,
		      uint64_t *ret)
{
	uint64_t ttl, timeout;

	TRY(detached_ttl(life->ttl, &request->policies, &ttl));
	TRY(time_limit_of("--timeout", life->timeout, 0, &timeout));
	*ret = time_limit_min(ttl, timeout);
	return 0;
}

static int run_detached(struct sandbox *s, struct sandbox_request *request,
			const struct do_life *life)
{
	uint64_t ttl;

	TRY(choose_ttl(life, request, &ttl));
	TRY(detached_run(s, request, ttl));
	printf("%s\n", request->id);
	return 0;
}

int do_run(struct sandbox *s, const struct do_life *life, struct sandbox_request *request)
{
	if (life->ttl && !life->detach)
		return error_set(-EINVAL, "--ttl is for a sandbox that is started with --detach");
	TRY(choose_names(s->arena, life, request));
	if (request->named)
		ending_sweep(s->arena, request->options->root, request->id);
	TRY(userns_become_root());
	return life->detach ? run_detached(s, request, life) : run_attached(s, request, life);
}

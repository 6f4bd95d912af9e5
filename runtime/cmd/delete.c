#include <signal.h>

#include "runtime/cgroup/live.h"
#include "runtime/cmd/cli.h"
#include "runtime/container/sandbox.h"

static bool force;

static const struct flag flags[] = {
	{ "force", 'f', FLAG_SWITCH, &force, NULL, "kill it if it is running" },
	{ 0 },
};

static int run_delete(const struct invocation *call)
{
	const char *id = call->args.at[0];
	SCOPED(found) struct found found = { 0 };
	struct sandbox s = SANDBOX_INIT(call->arena);
	int result = record_find(call->arena, call->options->root, id, &found);

	/* A `create` that was killed may have left a directory with no record, or a damaged one. */
	if (force && (result == -ENOENT || (result == -EINVAL && found.dir.path)))
		return record_discard(call->arena, &found.dir);
	TRY(result);
	if (!force && found.status != OCI_STOPPED && found.status != OCI_CREATED)
		return error_set(-EBUSY, "cannot delete container %s that is not stopped: %s", id,
				 json_name_of(oci_status_names, found.status));
	/* What version 1 has frozen does not die before it is thawed. */
	if (found.status == OCI_PAUSED) {
		child_signal(&found.sentry, SIGKILL);
		TRY(cgroup_thaw(call->arena, &found.cgroup));
	}
	TRY(sandbox_adopt(&s, &found));
	return sandbox_destroy(&s);
}

const struct command delete_command = {
	"delete",
	"[--force] ID",
	"remove a container and all that it holds on the host",
	flags,
	1,
	1,
	.run = run_delete,
};

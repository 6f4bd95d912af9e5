#include "runtime/cmd/cli.h"
#include "runtime/container/sandbox.h"

static int run_start(const struct invocation *call)
{
	static const char *const refusals[] = {
		[OCI_CREATING] = "cannot start a container in the creating state",
		[OCI_RUNNING] = "cannot start an already running container",
		[OCI_PAUSED] = "cannot start a container in the paused state",
		[OCI_STOPPED] = "cannot start a container that has stopped",
	};
	SCOPED(found) struct found found = { 0 };
	struct sandbox s = SANDBOX_INIT(call->arena);

	TRY(record_find(call->arena, call->options->root, call->args.at[0], &found));
	if (found.status != OCI_CREATED)
		return error_set(-EINVAL, "%s", refusals[found.status]);
	TRY(sandbox_adopt(&s, &found));
	return sandbox_start(&s, false);
}

const struct command start_command = {
	"start", "ID", "let a created container's program run", NULL, 1, 1, .run = run_start,
};

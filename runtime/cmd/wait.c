#include "runtime/cmd/do.h"
#include "runtime/container/ending.h"

static int run_wait(const struct invocation *call)
{
	SCOPED(found) struct found found = { 0 };

	TRY(record_find(call->arena, call->options->root, call->args.at[0], &found));
	return ending_await(&found.dir);
}

const struct command wait_command = {
	"wait",
	"ID",
	"wait for a named sandbox to end, and exit with its status",
	NULL,
	1,
	1,
	.standalone = true,
	.failure_status = EXIT_OUR_FAILURE,
	.run = run_wait,
};

#include <stdio.h>

#include "runtime/cmd/cli.h"
#include "runtime/container/record.h"

static int run_state(const struct invocation *call)
{
	SCOPED(found) struct found found = { 0 };

	TRY(record_find(call->arena, call->options->root, call->args.at[0], &found));
	struct oci_state state = found_state(call->arena, &found);

	printf("%s", json_encode(call->arena, oci_state_fields, &state, true));
	return 0;
}

const struct command state_command = {
	"state", "ID", "print a container's state as JSON", NULL, 1, 1, .run = run_state,
};

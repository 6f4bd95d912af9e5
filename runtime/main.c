/* One program is the runtime, the gofer that it forks, and the Sentry that it executes again. */
#include "runtime/cmd/cli.h"
#include "sentry/boot/boot.h"

int main(int argc, char **argv)
{
	static const struct command *const commands[] = {
		&do_command,   &create_command, &start_command, &run_command,  &state_command,
		&kill_command, &delete_command, &exec_command,  &list_command, &spec_command,
		NULL,
	};

	if (argc == 1 && !strcmp(argv[0], SENTRY_NAME))
		sentry_main(argv);
	return cli_main(argc, argv, commands);
}

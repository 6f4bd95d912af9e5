#include "runtime/shim/invoke.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lib/error.h"
#include "lib/fd.h"
#include "runtime/files.h"
#include "runtime/shim/lock.h"
#include "runtime/shim/reaper.h"

enum {
	OUTPUT_MAX = 16 << 20,
	COMPLAINTS_MAX = 16 << 10,
};

void command_add(struct command_line *command, const char *const *words)
{
	for (; *words; words++)
		ARENA_APPEND(command->arena, command->words, *words);
}

struct command_line command_begin(struct arena *a, const struct options *options,
				  const char *bundle, const char *verb)
{
	struct command_line command = { a, bundle, verb };

	COMMAND_ADD(&command, options->binary, "--root", options->root);
	if (bundle)
		COMMAND_ADD(&command, "--log", arena_printf(a, "%s/log.json", bundle),
			    "--log-format", "json");
	FOR_EACH(flag, options->flags)
		COMMAND_ADD(&command, *flag);
	COMMAND_ADD(&command, verb);
	return command;
}

static int exit_status_of(const struct command_line *command, const int stdio[3])
{
	const struct program program = { command->words.at, NULL, command->bundle, stdio, 3 };
	struct offspring child;

	TRY(offspring_spawn(&child, &program));
	AWAIT(child.exited, NEVER);
	return (int)child.status;
}

/* The reason is the last line. */
static int explain(const struct command_line *command, int status, int complaints)
{
	char *text = arena_array(command->arena, COMPLAINTS_MAX + 1, 1);

	IGNORE(read(complaints, text, COMPLAINTS_MAX));
	string_list lines = arena_split(command->arena, text, '\n');
	const char *reason = lines.count ? lines.at[lines.count - 1]
					 : arena_printf(command->arena, "exit status %d", status);
	bool gone = !strcmp(command->verb, "kill") &&
		    (strstr(reason, "container not running") || strstr(reason, "no such process") ||
		     strstr(reason, "does not exist"));

	return error_set(gone ? -ESRCH : -EIO, "OCI runtime %s failed: %s", command->verb, reason);
}

int command_run_on(const struct command_line *command, const int stdio[3], int complaints)
{
	int status = TRY(exit_status_of(command, stdio));

	return status ? explain(command, status, complaints) : 0;
}

static int scratch_file(const byte_string *contents)
{
	return TRY_AS(contents ? memory_file(contents->data, contents->len) : memory_file("", 0),
		      "make a memory file");
}

int command_run(const struct command_line *command, const byte_string *input, char **output)
{
	SCOPED(fd) int in = TRY(scratch_file(input));
	SCOPED(fd) int out = TRY(scratch_file(NULL));
	SCOPED(fd) int errors = TRY(scratch_file(NULL));
	int status = TRY(exit_status_of(command, (int[]){ in, out, errors }));

	lseek(out, 0, SEEK_SET);
	lseek(errors, 0, SEEK_SET);
	if (status)
		return explain(command, status, errors);
	if (output)
		TRY_AS(arena_read(command->arena, out, OUTPUT_MAX, output), "read the output of %s",
		       command->verb);
	return 0;
}

int pid_file_read(struct arena *a, const char *path)
{
	char *text, *end;

	TRY_AS(read_text(a, AT_FDCWD, path, &text), "read %s", path);
	long pid = strtol(text, &end, 10);

	return *end || pid <= 1 || pid > INT_MAX ? error_set(-EIO, "%s holds no pid", path)
						 : (int)pid;
}

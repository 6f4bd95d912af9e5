/* Running the runtime's command line. These need the lock, and yield. */
#pragma once

#include "runtime/shim/options.h"

struct command_line {
	struct arena *arena;
	const char *bundle, *verb; /* there may be no bundle */
	string_list words;
};

struct command_line command_begin(struct arena *a, const struct options *options,
				  const char *bundle, const char *verb);

#define COMMAND_ADD(command, ...) command_add(command, (const char *[]){ __VA_ARGS__, NULL })
void command_add(struct command_line *command, const char *const *words);

/*
 * Both fail with the runtime's own words: -ESRCH if they say that the container is gone.
 * `input` and `output` may be NULL.
 */
MUST_USE int command_run(const struct command_line *command, const byte_string *input,
			 char **output);

/* For a command that passes its streams on. `complaints` reads its standard error. */
MUST_USE int command_run_on(const struct command_line *command, const int stdio[3], int complaints);

MUST_USE int pid_file_read(struct arena *a, const char *path);

/* Another program's configuration file, which `install` changes. Failures leave a message. */
#pragma once

#include <sys/stat.h>

#include "lib/arena.h"

struct config_file {
	const char *path; /* a link's target, so that the link stays */
	char *text;       /* after any byte order mark; empty if there is no file */
	const char *mark;
	struct stat status;
};

MUST_USE int config_file_load(struct arena *a, const char *path, struct config_file *ret);

/* Keeps the owner, the mode and the mark. After a crash the file is either the old or the new. */
MUST_USE int config_file_replace(struct arena *a, const struct config_file *file, const char *text);

/* The commands that start many sandboxes from one. */
#pragma once

#include "runtime/cmd/cli.h"

extern const struct command clone_command, pool_command;

#define SHARE_FLAG(list)                                                                           \
	{                                                                                          \
		"share", 0, FLAG_LIST, list, "PATH",                                               \
			"let every copy write to the host through the mount at PATH"               \
	}

/* `cp` and `diff`, which see a container's files as its own processes do. */
#pragma once

#include "runtime/cmd/cli.h"

extern const struct command cp_command, diff_command;

/* The commands with which an engine looks into a running container, or changes it. */
#pragma once

#include "runtime/cmd/cli.h"

extern const struct command ps_command, pause_command, resume_command, update_command;
extern const struct command events_command, features_command;

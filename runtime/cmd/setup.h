/* The commands that set a machine up. */
#pragma once

#include "runtime/cmd/cli.h"

extern const struct command install_command, doctor_command, completion_command;

#pragma once

#include "runtime/cmd/cli.h"

extern const struct command policy_command;

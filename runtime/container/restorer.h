/*
 * A process that puts the settings of the terminal on standard input back, if the one that changed
 * them is killed first. It exits when the socket that restorer_start() returns is closed.
 */
#pragma once

#include <termios.h>

#include "lib/base.h"

MUST_USE int restorer_start(void);

/* NULL: there is nothing to put back any more. It works under the stand-in's filter. */
void restorer_tell(int restorer, const struct termios *settings);

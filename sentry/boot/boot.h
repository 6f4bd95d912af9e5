/* The Sentry's entry point. It finds its descriptors as sentry/control/control.h describes. */
#pragma once

#include "lib/base.h"

NORETURN void sentry_main(char **argv);

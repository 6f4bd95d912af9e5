/* What the Sentry and the file gofer say to each other. */
#pragma once

#include "lib/base.h"

enum {
	GOFER_MAX_EXPORTS = 1024,
};

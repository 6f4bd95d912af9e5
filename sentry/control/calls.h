/* The names of system calls, as the Sentry's table has them. */
#pragma once

enum {
	CONTROL_CALL_LIMIT = 512
};

/* NULL if Linux has no such number. */
const char *control_call_name(unsigned nr);

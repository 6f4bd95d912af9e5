/* The Sentry's filter on the ptrace platform. */
#include <sys/ptrace.h>

#define TRACE(request)                                                                             \
	{                                                                                          \
		SYS_ptrace, "drive the stubs",                                                     \
		{                                                                                  \
			ARG_IS(0, request)                                                         \
		}                                                                                  \
	}
#define PLATFORM_ROWS                                                                              \
	TRACE(PTRACE_SEIZE), TRACE(PTRACE_INTERRUPT), TRACE(PTRACE_DETACH), TRACE(PTRACE_SYSEMU),  \
		TRACE(PTRACE_CONT), TRACE(PTRACE_GETREGS), TRACE(PTRACE_SETREGS),                  \
		TRACE(PTRACE_GETREGSET), TRACE(PTRACE_SETREGSET), TRACE(PTRACE_GETSIGINFO)

#include "sentry/host/rows.h"

const struct host_rules host_rules = { rows, ARRAY_SIZE(rows) };

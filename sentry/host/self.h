/* What the Sentry learns of itself from the host's /proc, while it can still see that. */
#pragma once

#include "lib/base.h"

enum {
	HOST_VDSO_PARTS = 4
};

/* The host's vDSO and its data pages: adjacent mappings, in ascending order. */
struct host_vdso {
	struct {
		uint64_t start, length;
	} parts[HOST_VDSO_PARTS];
	size_t count;
	uint64_t clock_gettime; /* the function's address, or 0 */
};

/* For host_system_init(). */
void host_self_init(void);

const struct host_vdso *host_vdso(void);

/* Between the first two calls, new children are likelier than we are to be the host's OOM victim.
 */
void host_oom_score_raise(void);
void host_oom_score_restore(void);
void host_oom_score_close(void);

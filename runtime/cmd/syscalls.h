/* `redoubt syscalls`. The table is the Sentry's, so main() hands its rows down. */
#pragma once

#include "runtime/cmd/cli.h"

struct syscall_row {
	uint32_t nr;
	const char *name, *support, *note;
};

typedef LIST_OF(struct syscall_row) syscall_rows;

extern const struct flag syscalls_flags[];

MUST_USE int syscalls_print(struct arena *a, const syscall_rows *rows);

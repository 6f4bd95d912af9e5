#include "syscalls/dispatch.h"

#pragma GCC diagnostic ignored "-Woverride-init" /* a served call replaces its bare name */

const struct syscall syscall_table[SYSCALL_LIMIT] = {
#define NAME(nr, name) [nr] = { #name },
#include "syscalls/names.def"
#undef NAME

#define X(nr, name, support, note, ...)                                                            \
	[nr] = { #name, note, sys_##name, SUPPORT_##support, { __VA_ARGS__ } },
#include "syscalls/table.def"
#undef X
};

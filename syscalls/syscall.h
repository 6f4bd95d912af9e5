/*
 * What a handler sees. Handlers decode arguments and call the kernel; they never see the host.
 *
 * A row of the table is X(number, name, support, note, argument kinds...). It feeds dispatch,
 * tracing, the stub's prefetching, `redoubt syscalls` and the manual. A note is NULL, or says
 * honestly how the call differs from Linux's.
 */
#pragma once

#include "sentry/abi/address.h"
#include "sentry/abi/errors.h"
#include "sentry/arch/regs.h"

struct task;

/* Runs with the kernel lock held, and returns the result or a negative errno. */
typedef long sys_fn(struct task *t, const struct sys_args *args);

#define SYSCALL(name) long sys_##name(struct task *t, const struct sys_args *args)

#define ARG_PTR(n) GPTR(args->arg[n])
#define ARG_INT(n) ((int)args->arg[n])
#define ARG_UINT(n) ((unsigned)args->arg[n])
#define ARG_LONG(n) ((int64_t)args->arg[n])
#define ARG_ULONG(n) (args->arg[n])

enum support {
	SUPPORT_NONE,
	SUPPORT_PARTIAL,
	SUPPORT_FULL
};

/* How an argument is traced. The stub prefetches the first two that a call reads. */
enum arg_kind {
	A_VOID, /* a call with no arguments */
	A_INT,
	A_UINT,
	A_LONG,
	A_SIZE,
	A_HEX,
	A_PTR,
	A_FD,
	A_DIRFD,
	A_MODE,
	A_OPEN_FLAGS,
	A_PROT,
	A_MAP_FLAGS,
	A_CLONE_FLAGS,
	A_SIGNAL,
	A_STRING,       /* read */
	A_STRINGS,      /* argv */
	A_BYTES_IN,     /* read; the next argument is its length */
	A_BYTES_OUT,    /* written; the result is its length */
	A_SIGNAL_FRAME, /* no argument: the call reads one from the stack */
	A_STRUCT_IN,
	A_ARRAY_IN,
	A_VECTORS_IN, /* iovecs whose bytes are read; the next argument is their count */
	A_KIND_MASK = 0xff,
};

/* A structure that the call reads, and an array whose count is the next argument. */
#define A_IN(size) (A_STRUCT_IN | (size) << 8)
#define A_ARRAY(each) (A_ARRAY_IN | (each) << 8)

#define X(nr, name, ...) sys_fn sys_##name;
#include "syscalls/table.def"
#undef X

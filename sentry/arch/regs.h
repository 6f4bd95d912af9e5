/* The x86-64 register file, and how a system call sits in it. */
#pragma once

#include <stdint.h>

/* Linux's user_regs_struct. */
struct regs {
	uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
	uint64_t orig_rax, rip, cs, rflags, rsp, ss, fs_base, gs_base, ds, es, fs, gs;
};

enum {
	USER_CS = 0x33,
	COMPAT_CS = 0x23,
	USER_SS = 0x2b,
	RFLAGS_INITIAL = 0x202,
	RFLAGS_TRAP = 0x100,
	RFLAGS_USER = 0x50dd5, /* the bits that a program may change */
	SYSCALL_LENGTH = 2,
	SYSCALL_ARGS = 6,
};

struct sys_args {
	uint64_t nr;
	uint64_t arg[SYSCALL_ARGS];
};

static inline struct sys_args regs_call(const struct regs *r)
{
	return (struct sys_args){ r->orig_rax, { r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9 } };
}

/* With the segments and flags that a program may have. */
static inline struct regs regs_fit_to_run(struct regs r)
{
	r.cs = r.cs == COMPAT_CS ? COMPAT_CS : USER_CS;
	r.ss = USER_SS;
	r.ds = r.es = r.fs = r.gs = 0;
	r.rflags = (r.rflags & RFLAGS_USER) | RFLAGS_INITIAL;
	return r;
}

/* The parts of execve, for the exec_ files only. Whatever can fail here may yield. */
#pragma once

#include "sentry/kernel/elf.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/image.h"

/* Terminated strings, end to end. All zeroes is empty. */
struct strings {
	char *bytes;
	size_t len, capacity, count;
};

struct exec_args {
	struct strings argv, envp;
	size_t room; /* what is left of the limit on strings and their pointers; beyond it, E2BIG */
};

void exec_args_init(struct exec_args *args, uint64_t stack_limit);
void exec_args_drop(struct exec_args *args);
MUST_USE int exec_args_from_guest(struct exec_args *args, struct task *t, gptr argv, gptr envp);
MUST_USE int exec_args_from_kernel(struct exec_args *args, char *const *argv, char *const *envp);
MUST_USE int exec_args_prepend(struct exec_args *args, const char *text);
void exec_args_shift(struct exec_args *args);

/* A program's file, open for execution. All zeroes is none. */
struct binary {
	struct file *file;
	size_t head_len;
	uint8_t head[1024]; /* its first bytes, which usually hold all that we read of it */
	struct elf elf;
	void *headers;
	uint64_t bias; /* what loading added to its addresses */
};

/* Takes over the reference to `file`, even on failure, and lets go of any earlier file. */
MUST_USE int binary_open(struct binary *b, struct file *file);
MUST_USE int binary_parse(struct binary *b);
MUST_USE int binary_interpreter(const struct binary *b, char **ret); /* for heap_free() */
void binary_drop(struct binary *b);

struct exec {
	struct task *task;
	const char *filename; /* as the program is told it */
	struct exec_args args;
	struct binary program, interpreter;
	struct cred *cred;
	uint32_t personality;
	bool secure; /* it is privileged, so must distrust what it inherits */
	bool gains_privilege;
	struct context *context;
	struct mm *mm;
};

/* A program's `security.capability`. All zeroes is none. */
struct file_caps {
	bool present, effective;
	uint64_t permitted, inheritable;
};

/* Leaves `*ret` alone if the file has none that holds in the user namespace of `cred`. */
MUST_USE int file_caps_read(struct file *f, const struct cred *cred, struct file_caps *ret);

/* Whether someone who does not gain a privilege could steer the program that does. */
bool exec_is_unsafe(const struct task *t);

/* Sets `cred`, `personality`, `secure` and `gains_privilege`. */
MUST_USE int exec_prepare_cred(struct exec *e);

/* For the audit log: `program`, which may be a script; and then what the last one is handed. */
MUST_USE int exec_audit_program(const struct exec *e, bool outermost);
MUST_USE int exec_audit_code(const struct exec *e);

/* Maps the program and its interpreter. */
MUST_USE int exec_load(struct exec *e, struct image *image);

/* Maps the stack, flushes the image, fills the stack and sets the registers. */
MUST_USE int exec_build_stack(struct exec *e, struct image *image);

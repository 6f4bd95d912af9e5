/*
 * execve. The new program is loaded completely into a fresh context and address space while the old
 * ones still stand, so whatever can fail does so before the point of no return.
 *
 * Each function runs on the task's own thread and yields. On success the task has a new context
 * whose registers are ready: the call's result, 0, may be set or not.
 */
#pragma once

#include "sentry/abi/address.h"

struct file;
struct mm;
struct task;

/* execveat(2). */
MUST_USE int exec_from_guest(struct task *t, int dirfd, const char *path, gptr argv, gptr envp,
			     int flags);

/*
 * For a task that the runtime asked for, which has no context or address space yet. The lists end
 * with NULL. `path` is not searched for.
 */
MUST_USE int exec_from_kernel(struct task *t, const char *path, char *const *argv,
			      char *const *envp);

/* What /proc/PID/exe leads to: borrowed, or NULL. */
struct file *exec_file_of(const struct mm *mm);
void exec_set_file(struct mm *mm, struct file *file);

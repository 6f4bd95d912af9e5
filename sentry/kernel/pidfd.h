/* Descriptors that name a process or a thread. Nothing here yields. */
#pragma once

#include "sentry/kernel/pid.h"

struct file;

/* `flags` are ABI_PIDFD_ bits, which the file keeps as its status flags. */
MUST_USE int pidfd_create(struct pid *pid, unsigned flags, struct file **ret);

/* Borrowed; NULL if the file is not a pidfd. */
struct pid *pidfd_pid(const struct file *f);

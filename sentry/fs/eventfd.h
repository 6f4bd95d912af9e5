/* eventfd: a counter behind a descriptor. Nothing here yields. */
#pragma once

#include "sentry/vfs/file.h"

/* `flags` may be EFD_SEMAPHORE and EFD_NONBLOCK. */
MUST_USE int eventfd_open(uint32_t count, unsigned flags, struct file **ret);

bool file_is_eventfd(const struct file *f);

/* Adds one on the kernel's behalf, which never waits. */
void eventfd_signal(struct file *f);

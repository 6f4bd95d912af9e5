/* A timer that is read as a file. Nothing here yields. */
#pragma once

#include "sentry/kernel/ticker.h"

struct file;

/* `clock` counts no CPU time; `flags` may be O_NONBLOCK. */
MUST_USE int timerfd_open(int clock, unsigned flags, struct file **ret);

/* `setting` may be NULL, to only read; `flags` are TFD_TIMER_ bits. -EINVAL for another file. */
MUST_USE int timerfd_exchange(struct file *f, const struct timer_setting *setting, int flags,
			      struct timer_setting *old);

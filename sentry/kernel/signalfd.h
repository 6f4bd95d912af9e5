/* signalfd(2): a file from which whoever reads it takes their own pending signals. */
#pragma once

#include "lib/base.h"

struct container;
struct file;

MUST_USE int signalfd_create(struct container *c, uint64_t signals, unsigned flags,
			     struct file **ret);

/* -EINVAL if the file is of another kind. */
MUST_USE int signalfd_change(struct file *f, uint64_t signals);

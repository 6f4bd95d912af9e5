/* What a handler may tell the run loop. */
#pragma once

#include "lib/base.h"

struct task;

/*
 * Makes `value` the call's result, and returns it. For a value that the guest can choose, which
 * must not be taken for -ERESTARTSYS or its kin.
 */
long task_literal_result(struct task *t, long value);

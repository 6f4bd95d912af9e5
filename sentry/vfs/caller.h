/*
 * What the VFS needs to know of the task that it runs for. The kernel defines these. On a thread
 * that serves no task, the caller is root, has no limits and takes no signals. None yields.
 */
#pragma once

#include "sentry/vfs/cred.h"

const struct cred *caller_cred(void); /* borrowed */
uint64_t caller_limit(int resource);
void caller_raise(int signal);

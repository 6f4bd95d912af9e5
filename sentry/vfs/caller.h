/*
 * What the VFS needs to know of the task that it runs for. The kernel defines these. On a thread
 * that serves no task, the caller is root, has no limits and takes no signals. None yields.
 */
#pragma once

#include "sentry/vfs/mount.h"
#include "sentry/vfs/user.h"

const struct cred *caller_cred(void); /* borrowed */
struct path caller_root(void);        /* borrowed; perhaps no path */
struct users *caller_users(void);     /* its container's */
uint64_t caller_limit(int resource);
uint64_t caller_quota(enum quota quota);
void caller_raise(int signal);

/* Its container's limit on memory, and the swap that it was given; or UINT64_MAX. */
uint64_t caller_memory_limit(void);

/* Whether it has been killed, be it by the host a moment ago. Yields. */
bool caller_is_dead(void);

/* The gofer of a pod's member, borrowed; see hostio_prepay(). NULL for any other container. */
struct gofer *caller_payer(void);

/* A process, remembered without keeping it alive. NULL passes through all of these. */
struct pid;

struct pid *caller_pid(void); /* borrowed */
struct pid *caller_pid_get(struct pid *pid);
void caller_pid_put(struct pid *pid);
pid_t caller_sees(const struct pid *pid); /* 0 if it cannot */

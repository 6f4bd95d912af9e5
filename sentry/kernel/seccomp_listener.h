/*
 * Seccomp user notification: a filter's calls are held, and a supervisor in the guest answers them
 * through a file. A held call that is interrupted is withdrawn, and is announced afresh when it is
 * restarted, so none outlives a rest.
 */
#pragma once

#include <linux/seccomp.h>

#include "sentry/kernel/task.h"

struct file;
struct seccomp_listener;

/* The listener is the filter's, until listener_orphan(). */
MUST_USE int listener_create(bool killable_once_received, struct seccomp_listener **ret,
			     struct file **file);
void listener_orphan(struct seccomp_listener *l);

/* Whether its file is still open. */
bool listener_is_open(const struct seccomp_listener *l);

/* Sleeps until the answer. Without a supervisor it is -ENOSYS. */
MUST_USE int listener_ask(struct seccomp_listener *l, struct task *t,
			  const struct seccomp_data *call, struct seccomp_notif_resp *ret);

/*
 * linux.seccomp as a filter, read as runc and libseccomp read it:
 *
 *   - a rule without conditions overrides those with, and otherwise the first that matches counts;
 *   - a rule's conditions must all hold, unless two are on one argument, when any will do;
 *   - unknown names are skipped, and so are rules whose action is the default;
 *   - if the default refuses, a call newer than all that are named fails with ENOSYS.
 *
 * libseccomp itself takes milliseconds over Docker's profile. This takes some tens of microseconds.
 */
#pragma once

#include "sentry/control/control.h"
#include "sentry/kernel/bpf.h"

/* `program` has room for BPF_MAXINSNS. Returns how many it holds. */
MUST_USE int profile_compile(const struct control_boot *boot, struct sock_filter *program);

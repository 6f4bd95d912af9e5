/*
 * The gate: one thread that lets a stub's held call (about memory, or clone) continue only
 * if it equals, in its number and all six arguments, what the Sentry ordered for that host thread.
 * Only registers are compared and none of them points to anything, so the stub cannot change a
 * call after it is approved. The gate has a lock of its own and never takes the kernel's.
 */
#pragma once

#include <stdatomic.h>

#include "lib/base.h"
#include "lib/list.h"
#include "sentry/arch/regs.h"

struct permit {
	LIST_ENTRY(permit) link;
	bool granted;
	pid_t pid, tid;
	const struct sys_args *calls;
	size_t count;
	bool cloned; /* a clone passes once */
	/* So does a parting order, since its permit lasts while guest code runs. */
	bool parting, repeated;
	uint64_t spent; /* a bit for each of `calls` */
};

/* A new process that has yet to show its token. It then gets `permit`, if that is not NULL. */
struct birth {
	LIST_ENTRY(birth) link;
	uint64_t token[2];
	struct permit *permit;
	_Atomic uint32_t pid; /* from the host, once the token is spent; a futex */
	pid_t claimed;        /* what the parent says that it is */
	_Atomic bool died;    /* `pid` has been reaped; or, while there is none, `claimed` has */
};

/* Before the Sentry's filter is installed. */
MUST_USE int gate_start(int listener);

void gate_grant(struct permit *permit);
void gate_revoke(struct permit *permit); /* if it was granted; the gate no longer touches it */

void gate_expect(struct birth *birth);
void gate_forget(struct birth *birth);

/* With the kernel lock held: whether a birth under way accounts for a child, and its death. */
bool gate_awaits(pid_t pid);
void gate_note_death(pid_t pid);

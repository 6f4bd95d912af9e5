/*
 * The guest's own seccomp, and the container's profile: filters that the Sentry runs before it
 * serves a call. The host never sees them.
 *
 * A task holds the newest of a chain that is shared with its relatives. A call that the whole chain
 * allows whatever its arguments is remembered and not interpreted again; any other call that a stub
 * could answer by itself is made to come here.
 */
#pragma once

#include "sentry/kernel/bpf.h"
#include "sentry/kernel/task.h"

struct seccomp *seccomp_get(struct seccomp *s); /* NULL passes through both */
void seccomp_put(struct seccomp *s);
DEFINE_DROP(seccomp, seccomp_put)

/* In place of the container's dispatch, when `t->seccomp` is set. `call` is `t->call`. Yields. */
long seccomp_dispatch(struct task *t, const struct sys_args *call);

/* The SHORTCUT_ bit by which a stub would answer the call, or 0. */
uint32_t shortcut_of_call(int nr);

/* A SECCOMP_MODE_ value, and how many filters there are. */
int seccomp_mode(const struct task *t);
unsigned seccomp_filter_count(const struct task *t);

/* PR_SET_SECCOMP, and the two modes of seccomp(2). They yield. */
MUST_USE long seccomp_prctl_set(struct task *t, uint64_t mode, gptr program);
MUST_USE int seccomp_set_strict(struct task *t);
MUST_USE long seccomp_set_filter(struct task *t, unsigned flags, gptr program);

/* For a container's profile: a chain of one, and giving it to a task that has none. */
MUST_USE int seccomp_create(const struct sock_filter *program, size_t count, struct seccomp **ret);
void seccomp_attach(struct task *t, struct seccomp *s);

/* The rest of seccomp_dispatch(), after a stop for SECCOMP_RET_TRACE. */
long seccomp_after_tracer(struct task *t);

/*
 * The ptrace platform: slow and simple, for hosts without user notification.
 *
 * A context's driver traces its thread. Guest code runs under PTRACE_SYSEMU, so the host runs none
 * of its calls. For an order we point the registers at a few instructions of the stub, which the
 * guest cannot change, and let those run. A thread that nobody traces is parked in the stub.
 */
#pragma once

#include "sentry/platform/internal.h"
#include "sentry/platform/stub/layout.h"

/* The addresses of the stub's routines, as stub/entry.S lists them. */
struct traced_table {
	uint64_t end, call, clone, park, zero, touch, exchange, copy;
};

enum {
	KNOWN_PAGES = 256
};

struct traced_space {
	struct space space;
	uint64_t known_pages[KNOWN_PAGES]; /* see pages.c */
	uint8_t *shuttle;                  /* our mapping of it, or NULL; see shuttle.c */
	bool shuttle_is_busy;
	bool has_shuttle, has_parents_shuttle; /* or may have */
};

struct tracee {
	struct context context;
	struct thread_page page;
	struct regs stopped;   /* the guest's registers when it last stopped */
	struct fpu_state *fpu; /* to be loaded; in `fpu_block` */
	void *fpu_block;
	bool attached, fpu_changed;
};

static inline struct tracee *tracee_of(struct context *c)
{
	return CONTAINER_OF(c, struct tracee, context);
}

static inline struct traced_space *traced_space_of(struct context *c)
{
	return CONTAINER_OF(c->stub->space, struct traced_space, space);
}

const struct traced_table *traced_table(void);

/* tracee.c. Each yields, and fails with -ESRCH if the thread is lost. */

/* Attaches if need be, and loads a changed FPU state. */
MUST_USE int tracee_prepare(struct tracee *t);

/* Runs from these registers to the next stop, which it returns as host_trace_wait() does. */
MUST_USE int tracee_step(struct tracee *t, struct regs *regs, bool guest_code);

/* Runs a routine of the stub, with the registers of a system call, and returns its rax. */
MUST_USE int64_t tracee_run_routine(struct tracee *t, uint64_t routine,
				    const struct sys_args *call);

void tracee_park(struct tracee *t);
void tracee_exit(struct tracee *t);
MUST_USE int tracee_get_fpu(struct tracee *t, struct fpu_state *ret);

/* pages.c */
void tracee_bring_in(struct context *c, struct grange range, bool for_writing); /* yields */
void tracee_forget_pages(struct context *c); /* they may be gone, or shared with a fork */

/* shuttle.c. The first two yield. */
size_t tracee_shuttle(struct context *c, void *ours, gptr guests, size_t len, bool to_guest);
MUST_USE int tracee_drop_parents_shuttle(struct tracee *t); /* before it runs guest code */
void shuttle_destroy(struct traced_space *s);

/* birth.c */
MUST_USE int tracee_start_template(struct context **ret);
MUST_USE int tracee_clone(struct context *parent, enum clone_kind kind, struct context **ret);
bool tracee_awaits(pid_t pid);
void tracee_free(struct tracee *t);

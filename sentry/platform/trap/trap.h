/*
 * The trap platform. The stub's filter turns guest calls into SIGSYS; the stub reports them through
 * its thread's mailbox, and carries out orders when the gate lets them pass.
 *
 *   mailbox.c  a space's mailbox file and its slots     handoff.c  passing the turn, and waiting
 *   run.c      commands and reports                     gate.c     approving held calls
 *   birth.c    forks and threads                        start.c    the template
 *   patch.c    rewriting hot call sites                 sites.c    their machine code
 *   load.c     how busy the sandbox is                  spares.c   host threads that are used again
 *   seats.c    who runs on which processor
 */
#pragma once

#include "sentry/platform/internal.h"
#include "sentry/platform/stub/mailbox.h"
#include "sentry/platform/trap/handoff.h"
#include "sentry/platform/trap/patch.h"
#include "sentry/sync/events.h"

struct slot {
	LIST_ENTRY(slot) all;
	TAILQ_ENTRY(slot) retired;
	struct mailbox *box; /* the Sentry's mapping; a retired slot may have none */
	size_t index;
};

struct trap_space {
	struct space space;
	int mailbox_fd; /* a fork maps it by this number, which lasts until its stubs are reaped */
	size_t next_index, inherited_index, file_slots;
	LIST_HEAD(, slot) slots;
	TAILQ_HEAD(, slot) retired;
	struct patches patches;
};

enum {
	NOWHERE = -1 /* for a processor's number */
};

struct seating {
	struct seat *seat;
	bool held; /* the guest's thread may run only on `held_on` */
	unsigned held_on;
	bool alone;                   /* at the last review */
	unsigned doubt;               /* each doubles the wait before a move */
	uint64_t shared_since, moved; /* ticks */
};

struct trap_context {
	struct context context;
	TAILQ_ENTRY(trap_context) in_load;
	struct slot *slot;
	struct mailbox *box;
	struct handoff handoff;
	struct seating seating;
	uint64_t call_number;
	uint64_t patch_generation; /* when it last started to run */
	bool fpu_in_mailbox, fpu_changed;
	struct timer kick_timer;
	struct permit *permit; /* a fork's, to map its mailbox */
};

static inline struct trap_space *trap_space(struct space *s)
{
	return CONTAINER_OF(s, struct trap_space, space);
}

static inline struct trap_context *trap_context(struct context *c)
{
	return CONTAINER_OF(c, struct trap_context, context);
}

/* mailbox.c. The first context of a space gets the slot `first_index`. */
MUST_USE int trap_space_create(size_t first_index, struct space **ret);
void trap_space_destroy(struct space *s);
MUST_USE int trap_context_create(struct space *s, struct trap_context **ret);
void trap_context_reset(struct trap_context *t); /* to how it was created */
void trap_context_free(struct trap_context *t, struct space *s, bool reusable);

/* run.c. Sends a command, whose clone_order is in the window, and gives the answer. Yields. */
MUST_USE int trap_command(struct trap_context *t, enum command_kind kind, struct report *ret);

/* load.c */
void load_add(struct trap_context *t);
void load_remove(struct trap_context *t);
unsigned load_now(void);

/* seats.c. Before the guest resumes: the processor that it should move to, or NOWHERE. */
int seat_review(struct trap_context *t, unsigned busy);
void seat_leave(struct trap_context *t);

/*
 * Pins the guest's thread to the context's processor, and frees it again. It must be freed before
 * it runs for long. Neither needs the lock.
 */
void seat_hold(struct trap_context *t);
void seat_release(struct trap_context *t);

/* For a stub that is about to be killed: nobody should wait while the host takes it apart. */
void seat_send_away(struct trap_context *t);

/* birth.c */
MUST_USE int trap_clone(struct context *parent, enum clone_kind kind, struct context **ret);

/* spares.c. For a thread that is not its stub's first, and is being destroyed: whether it is kept.
 */
bool spare_thread_keep(struct trap_context *t);
struct trap_context *spare_thread_take(struct trap_context *parent); /* as a new thread; or NULL */
size_t spare_threads_count(const struct stub *stub);
bool spare_threads_dismiss(struct stub *stub);
void spare_threads_forget(struct space *space);

/* start.c */
bool trap_available(void);
MUST_USE int trap_start(struct context **template);

/* The errno that a stub reports, bounded to the range of errnos. */
static inline int reported_error(uint64_t result)
{
	const uint64_t errno_max = 133;

	return -result - 1 < errno_max ? (int)result : -EIO;
}

/*
 * What the platforms share, and the ops table that each fills in.
 *
 * Only a stub's process id is ever used to reach its memory: that cannot be reused before we reap
 * it, whereas a hostile thread can exit and free its id for another process. So a stub's first
 * thread stays parked for as long as the stub lives.
 */
#pragma once

#include "lib/list.h"
#include "lib/ref.h"
#include "sentry/platform/platform.h"
#include "sentry/platform/window.h"
#include "sentry/sync/wait.h"

struct space {
	struct ref ref;
	LIST_HEAD(, stub) stubs;
	bool has_cushion;
	bool has_run;         /* guest code, or its parent had */
	unsigned bypasses;    /* that are open, or may be */
	int memory_fd;        /* the host's `mem` file, once it has been needed */
	int64_t clock_origin; /* as far as its vDSO is known to have it */
};

/* See pressure.c. */
struct pressure {
	bool on;
	unsigned slices;           /* that it has used up, and not earned back */
	int64_t slice_start, seen; /* on its CPU clock */
	int64_t pause;             /* until the next look */
};

struct stub {
	struct ref ref; /* the table of stubs holds one until it is reaped */
	RB_ENTRY(stub) by_pid;
	LIST_ENTRY(stub) in_space;
	LIST_HEAD(, context) contexts;
	struct space *space;
	pid_t pid;
	/*
	 * Files are mapped under this number. The host resolves it after we have approved the call,
	 * at a moment that the stub may influence, so it serves no other stub until this one is
	 * reaped.
	 */
	int reserved_fd;
	unsigned
		pins; /* host calls in flight that name its pid; it is not reaped before they end */
	bool killed, halted, dead, reaped;
	struct timer *when_awaited; /* while it is suspended */
	bool is_first_template;     /* runs no guest code, and the gofer opens none of its files */
	bool sampled_dead;          /* its times were read after it was killed */
	uint64_t threads_started;   /* beside its first; only if it can disobey */
	uint64_t threads_ended;     /* of those, as far as the host has told us */
	unsigned context_count, most_contexts;
	pid_t *left_threads; /* see stub_leave_thread() */
	size_t left_count;
	struct pressure pressure;
	struct waitq gone, casualty;
	struct usage usage;
	uint64_t spun; /* ticks for which its threads spun while their calls were served */
	uint64_t born_ticks;
	int64_t born; /* the same moment on the host's clock */
};

struct context {
	struct stub *stub;
	LIST_ENTRY(context) link;
	struct thread_page *page;
	struct sleeper *driver;
	pid_t tid;
	unsigned cpu;
	_Atomic bool abandoned;
	bool running;          /* in guest code, as far as we know */
	bool awaited;          /* its driver waits for the turn; only if it can disobey */
	bool interrupt_wanted; /* until the next event */
	bool in_call;
	bool starts_on_cpu; /* which its creator is about to give up */
	bool is_template;   /* any thread may fork it */
	bool regs_loaded;   /* `regs` is the truth, and the stub's copy is not */
	bool result_set;
	int64_t result;
	int64_t cpu_time;
	int64_t cpu_time_base; /* what its host thread used for earlier guest threads */
	uint64_t hot_site;
	struct window window;
	struct regs regs;
	size_t parting_count;
	struct sys_args parting[PARTING_ORDERS_MAX];
};

/* Except where noted, each is called as the function of platform.h with the like name is. */
struct platform_ops {
	const char *name;
	const struct sock_fprog *sentry_filter;
	bool takes_parting_orders; /* run() sends them */
	bool can_disobey;
	bool (*available)(void);
	/* Starts the template: a stub with an empty space, which is never run. */
	int (*start)(struct context **template);
	int (*clone)(struct context *parent, enum clone_kind kind, struct context **ret);
	void (*destroy)(struct context *c); /* its stub is already killed if it was the last */
	void (*destroy_space)(struct space *s);
	void (*run)(struct context *c, struct event *ret);
	void (*interrupt)(struct context *c);
	void (*abandon)(struct context *c);
	void (*load_regs)(struct context *c);
	int (*get_fpu)(struct context *c, struct fpu_state *ret);
	void (*set_fpu)(struct context *c, const struct fpu_state *state);
	/* Host calls and the orders of stub/mailbox.h; returns the last one's result. */
	int64_t (*call)(struct context *c, const struct sys_args *calls, size_t count,
			size_t *done);
	bool (*awaits)(pid_t pid); /* a birth under way may account for this child */

	/*
	 * If it has no window. The first has the stub make a copy, and returns how far it came. The
	 * second has it fault in these pages, ahead of a copy of ours.
	 */
	size_t (*shuttle)(struct context *c, void *ours, gptr guests, size_t len, bool to_guest);
	void (*bring_in)(struct context *c, struct grange range, bool for_writing);

	/* Optional. */
	void (*stay_on_cpu)(void); /* if it moves each thread that serves a guest in any case */
	void (*dooming)(struct context *c); /* it is the last, and its stub is to be killed */
	void (*reaped)(pid_t pid);          /* a child, stub or not, has given up this pid */
	size_t (*count_spares)(const struct stub *s);
	bool (*dismiss_spares)(struct stub *s);
	bool (*napping)(struct context *c);
	int64_t *(*nap_deadline)(
		struct context *c); /* on the host's clock; the guest's to change */
	int (*patch)(struct context *c, uint64_t site, uint64_t new_area);
	void (*unpatch)(struct space *s, struct grange range);
	void (*show_original)(struct space *s, uint64_t address, uint8_t *bytes, size_t len);
};

extern const struct platform_ops *platform;
extern struct platform_config platform_settings;

extern const struct platform_ops trap_platform, ptrace_platform;

/* context.c */
void context_attach(struct context *c, struct stub *stub, pid_t tid);

static inline bool context_lost(const struct context *c)
{
	return c->abandoned || c->stub->dead;
}

static inline bool context_may_run(const struct context *c)
{
	return c->running && !c->interrupt_wanted;
}

static inline bool stub_is_finished(const struct stub *s)
{
	return s->killed || s->halted || s->dead;
}

/* Each order that it has answered for earns a slice back. */
static inline void stub_credit_orders(struct stub *s, size_t count)
{
	s->pressure.slices -= (unsigned)MIN(count, s->pressure.slices);
}

static inline bool stub_was_threaded(const struct stub *s)
{
	return s->most_contexts > 1;
}

/* space.c */
void space_init(struct space *s);
struct stub *space_living_stub(struct space *s); /* the oldest, borrowed; or NULL */

/* The host's `mem` file, with no regard for patches. Each yields. */
size_t space_peek(struct space *s, void *dst, uint64_t src, size_t len);
size_t space_poke(struct space *s, uint64_t dst, const void *src, size_t len);

/* stubs.c */
MUST_USE int stubs_init(void);
MUST_USE struct stub *stub_create(struct space *space);

/* Enters a stub in the table. `pid` is an unreaped child that is no other stub. */
void stub_register(struct stub *s, pid_t pid);
struct stub *stub_find(pid_t pid);  /* borrowed, or NULL */
struct stub *stub_after(pid_t pid); /* the same, with the least pid above this one */

/* Kills an unreaped child that is no stub, and enters it, so that no birth takes it for its own. */
MUST_USE int stub_condemn(pid_t pid);

/* Blocks until a killed stub is reaped. Only before the event thread runs. */
void stub_reap_now(struct stub *s);

/* For a traced thread that dies with its stub, which cannot be reaped before that thread is. */
void stub_leave_thread(struct stub *s, pid_t tid);

void stub_pin(struct stub *s);
void stub_unpin(struct stub *s);

DEFINE_DROP(space, space_put)
DEFINE_DROP(stub, stub_put)

/* bypass.c. For a new fork, whose parent had only these open. Yields, unless that is all. */
MUST_USE int space_inherit_bypasses(struct space *child, unsigned open);

/* census.c */
void census_note_thread(struct stub *s); /* a clone has passed the gate, whatever came of it */
void census_forget(struct stub *s);      /* it is reaped */

/* suspend.c */
void context_begin_wait(struct context *c); /* sets `awaited` */

/* clocks.c. Yields, unless its space knows clock_origin() already. */
MUST_USE int stub_tell_origin(struct stub *s);

/* strays.c */
void strays_note_clone(void); /* before a stub is told to clone */
void strays_begin_birth(void);
void strays_end_birth(pid_t pid); /* 0 unless it has made a process */
void strays_patrol(void);         /* until no birth is under way */
void strays_suspect(void);        /* a clone may have left a child unaccounted */

/* stock.c */
void stock_init(struct context *template);

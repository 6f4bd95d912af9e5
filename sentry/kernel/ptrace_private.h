/* The tie between a tracer and one tracee, for the ptrace files only. */
#pragma once

#include <linux/ptrace.h>

#include "sentry/kernel/ptrace.h"

/* Added to SIGTRAP at the stops around a call, under PTRACE_O_TRACESYSGOOD. */
#define SYSGOOD_BIT 0x80

/* What a stop shows, and the tracer may change. */
struct ptrace_stop {
	int status; /* as wait(2) gives it, without its low byte */
	bool has_info;
	struct abi_siginfo info;
	uint64_t message;
	int resume_signal;
};

/* What a tracee does when its stop ends. A snapshot stores these numbers. */
enum ptrace_phase {
	PHASE_NONE,
	PHASE_ENTRY,   /* makes the call */
	PHASE_SECCOMP, /* has it judged again */
	PHASE_EVENTS,  /* reports what else it gave rise to; or is waiting for a vfork child */
	PHASE_EXIT,    /* returns from it */
	PHASE_BETWEEN, /* goes back to its run loop */
	PHASE_SIGNAL,  /* acts on the signal */
};

struct ptrace {
	struct ref ref;               /* one is the tracer's list's */
	LIST_ENTRY(ptrace) link;      /* in the tracer's process */
	struct task *tracee, *tracer; /* a reference; and borrowed, or NULL once the tie is cut */
	pid_t tid;                    /* as the tracer knows it */
	bool privileged;              /* the tracer had CAP_SYS_PTRACE over it */
	bool seized;
	unsigned options;
	long resumed_by; /* the request that last let it run */

	/* Stops that are due. */
	bool interrupt, entered_handler, vforked;
	int event;
	uint64_t event_message;
	bool in_group_stop; /* it has reported the process's present stop */

	bool stopped, listening, ended, unreported;
	struct ptrace_stop stop;
	enum ptrace_phase phase;
	bool emulated; /* the call that it is entering is not to be made */
	long result;   /* of the call, in PHASE_EVENTS */
	struct regs regs;
	uint8_t fpu[FPU_STATE_MAX];
	bool regs_changed, fpu_changed;
	bool own_trap_flag; /* RFLAGS_TRAP is set because of us, and hidden */
};

struct ptrace *ptrace_get(struct ptrace *p);
void ptrace_put(struct ptrace *p);
DEFINE_DROP(ptrace, ptrace_put)

MUST_USE int ptrace_attach(struct task *tracer, struct task *tracee, bool seized, unsigned options);
void ptrace_detach(struct ptrace *p, int signal);
void ptrace_untie(struct ptrace *p); /* and tells nobody */

/* Has the tracer told that there is something to wait for. */
void ptrace_notify(struct ptrace *p);

/* Stops the calling task for an event. */
void ptrace_event_stop(struct task *t, int event, uint64_t message);

/* The requests that look at, or change, a stopped tracee. Yields. */
MUST_USE long ptrace_inspect(struct task *t, struct ptrace *p, long request, uint64_t address,
			     gptr data);

static inline bool ptrace_wants(const struct ptrace *p, int event)
{
	return p->options & (1u << event);
}

/*
 * The protocol between a guest thread's stub and the Sentry thread that serves it.
 *
 * They take turns. The stub posts a report and waits; the Sentry posts a command and waits. A
 * common call and its answer touch only the first cache line. The guest can write every byte of
 * this at any time, so the Sentry reads each field once and treats it as the guest's own claim.
 */
#pragma once

#include "sentry/abi/iovec.h"
#include "sentry/abi/time.h"
#include "sentry/platform/platform.h"
#include "sentry/platform/stub/layout.h"

/* Bits of `turn`. Whoever passes the turn replaces them all. */
enum {
	TURN_STUB = 1 << 0,   /* clear: the Sentry's turn */
	TURN_ASLEEP = 1 << 1, /* the side that waits is in a futex wait */
	TURN_SLOW = 1 << 2,   /* the Sentry blocks: the stub should sleep too */
	TURN_AFAR = 1 << 3,   /* the Sentry sleeps on another processor than the stub's last */
	TURN_KICK = 1 << 4,   /* added up, to end the Sentry's own futex wait */
};

/* How the stub should wait for its next command. */
enum manner {
	MANNER_SLEEP, /* on the futex at once */
	MANNER_YIELD, /* the Sentry's thread shares its processor */
	MANNER_SPIN,  /* the Sentry's thread is spinning on another */
};

enum report_kind {
	REPORT_CALL,
	REPORT_FAULT,
	REPORT_INTERRUPT,
	REPORT_DONE, /* with a command */
};

enum report_flags {
	REPORT_CUT_SHORT = 1 << 0,
	REPORT_HOT_SITE = 1 << 1,
	REPORT_FPU_SAVED = 1 << 2,
	REPORT_LATE = 1 << 3, /* the last wait in MANNER_SPIN or MANNER_YIELD did not pay */
};

#define REPORT_FOREIGN_CALL UINT16_MAX
#define CPU_UNKNOWN UINT16_MAX

struct report {
	uint8_t kind, flags;
	uint16_t nr, cpu;
	uint16_t second_prefetched;
	uint32_t first_prefetched;
	uint64_t arg[SYSCALL_ARGS]; /* REPORT_DONE: a result, and how many orders succeeded */
} __attribute__((packed));

enum command_kind {
	COMMAND_RESUME, /* after its orders; if one fails, it is COMMAND_ORDERS */
	COMMAND_ORDERS,
	COMMAND_SAVE_FPU,
	COMMAND_CLONE,
	COMMAND_EXIT,
};

enum command_flags {
	COMMAND_SET_RESULT = 1 << 0,
	COMMAND_LOAD_REGS = 1 << 1, /* all of them, segment bases too */
	COMMAND_LOAD_FPU = 1 << 2,
};

/* Before any command, the stub applies the results that lie in the window. */
struct command {
	uint8_t kind, flags, manner, order_count;
	uint32_t results_start, results_end; /* orders or a clone_order follow the results */
	int64_t result;
	uint16_t cpu; /* on which the Sentry spins, or CPU_UNKNOWN */
} __attribute__((packed));

/* In the window: `length` bytes follow, padded to RESULT_ALIGNMENT. */
struct result {
	uint64_t address, length;
};

enum {
	RESULT_ALIGNMENT = 16,
	ORDERS_MAX = 32
};

/* An order is a host call, or one of these. */
enum {
	ORDER_ZERO = 1000,
	ORDER_TOUCH,
	ORDER_EXCHANGE,
	ORDER_THREAD_TIME,
	ORDER_FETCH, /* an address, a length and an offset in the window */
	ORDER_STORE  /* the same */
};

struct clone_order {
	struct sys_args call;
	uint64_t mailbox;
	uint64_t token[2];   /* for a new process */
	struct sys_args map; /* for a fork: maps the child's own mailbox file */
};

enum {
	WINDOW_SIZE = 192 << 10,
	PREFETCH_MAX = 128 << 10,
	STRING_PREFETCH_MAX = 4096,
	SITE_COUNTERS = 256,
	TOUCH_PIECE = 64 << 10,
};

struct mailbox {
	_Atomic uint32_t turn;
	union {
		struct report report;
		struct command command;
	};

	_Atomic uint32_t interrupt; /* checked on the way back to guest code */
	_Atomic uint32_t alive;     /* the host clears it when the thread is gone */
	struct thread_page page;

	_Alignas(64) struct regs regs;
	_Atomic uint64_t self; /* its address, once the thread can take a signal */
	struct fault fault;
	uint64_t hot_site;
	int64_t cpu_time_at_exit;
	_Atomic bool napping;

	/* The stub's own. */
	int64_t wait_deadline; /* of a relative futex wait that was cut short, or 0 */
	uint16_t sentry_cpu;
	uint8_t manner, next_flags;
	uint8_t site_traps[SITE_COUNTERS], traps;

	_Alignas(64) uint8_t window[WINDOW_SIZE];
	struct fpu_state fpu;
};

_Static_assert(offsetof(struct mailbox, interrupt) == MAILBOX_INTERRUPT, "a report is one line");
_Static_assert(offsetof(struct mailbox, regs) == MAILBOX_REGS, "as layout.h says");
_Static_assert(offsetof(struct mailbox, self) == MAILBOX_SELF, "as layout.h says");
_Static_assert(sizeof(struct mailbox) <= SLOT_SIZE - SLOT_STACK_SIZE, "clear of the stack");

/* Written in the template. */
struct stub_config {
	int (*host_clock_gettime)(int id, void *time); /* in the host's vDSO, or NULL */
	int64_t clock_origin; /* nanoseconds; platform_advance_clocks() changes it */
	uint64_t fpu_features;
	bool has_rdpid;
	struct prefetch prefetch[PREFETCH_CALLS - 8][PREFETCH_PER_CALL];
};

_Static_assert(sizeof(struct stub_config) <= PAGE_SIZE, "one page");

#define STUB_CONFIG_PAGE ((const struct stub_config *)STUB_CONFIG)

/* A reading of one of the host's monotonic clocks, as the guest's. */
static inline struct abi_timespec since_origin(struct abi_timespec host)
{
	return timespec_from_ns(host.sec * NS_PER_SEC + host.nsec - STUB_CONFIG_PAGE->clock_origin);
}

static inline uint64_t slot_address(size_t index)
{
	return SLOTS_BASE + index * SLOT_SIZE;
}

/* The array has just been prefetched. */
static inline const volatile struct abi_iovec *
prefetched_vector(struct prefetch what, const struct sys_args *call, const struct mailbox *box)
{
	const volatile struct abi_iovec *vectors = (const volatile void *)box->window;

	return vectors + (call->arg[what.arg + 1] > 1 && !vectors->len);
}

static inline uint64_t prefetch_address(struct prefetch what, const struct sys_args *call,
					const struct mailbox *box)
{
	if (what.kind == PREFETCH_VECTOR)
		return prefetched_vector(what, call, box)->base.addr;
	return what.kind == PREFETCH_STACK
		       ? *(const volatile uint64_t *)&box->regs.rsp - sizeof(uint64_t)
		       : call->arg[what.arg];
}

/* The second prefetched argument follows the first in the window, and results follow both. */
static inline size_t window_after(size_t used)
{
	return ALIGN_UP(used, RESULT_ALIGNMENT);
}

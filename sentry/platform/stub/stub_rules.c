/*
 * What a guest can make the host run, by jumping into the stub. A call from anywhere else raises
 * SIGSYS. No allowed row takes a descriptor or a path; a gated call runs only if it equals what the
 * Sentry ordered for that thread. The gate is the Sentry's, so those rows are pinned against it.
 * No call that passes without the gate can change the stub's own code, so a bypass that the Sentry
 * has closed stays closed.
 */
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

#include "lib/rules.h"
#include "sentry/platform/stub/layout.h"

#define PLAIN_PROTECTION ARG_WITHIN(2, PROT_READ | PROT_WRITE | PROT_EXEC)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED)
#define FILE_CHOICES (MAP_SHARED | MAP_PRIVATE | MAP_NORESERVE | MAP_POPULATE)
#define PROCESS (CLONE_PARENT | CLONE_FILES | SIGCHLD)
#define THREAD (CLONE_THREAD | CLONE_SIGHAND | CLONE_FS | CLONE_FILES)
#define SAME_SPACE (CLONE_VM | CLONE_CHILD_CLEARTID)
#define FIRST_WORD_OF_A_SLOT ARG_MASKED(0, ~(uint64_t)(STUB_END - STUB_BASE - SLOT_SIZE), STUB_BASE)

#define FUTEX(op)                                                                                  \
	{                                                                                          \
		SYS_futex, "the guest's private futexes",                                          \
		{                                                                                  \
			ARG_IS(1, op)                                                              \
		}                                                                                  \
	}
#define ADVICE(advice, why, bypass)                                                                \
	{                                                                                          \
		SYS_madvise, why, { ARG_IS(2, advice) }, RULE_BYPASS, bypass                       \
	}
#define CLOCK(id)                                                                                  \
	{                                                                                          \
		SYS_clock_gettime, "clocks that the vDSO cannot read",                             \
		{                                                                                  \
			INT_IS(0, id)                                                              \
		}                                                                                  \
	}

static const struct host_rule rows[] = {
	{ SYS_futex, "wait for the Sentry", { FIRST_WORD_OF_A_SLOT, ARG_IS(1, FUTEX_WAIT) } },
	{ SYS_futex, "wake the Sentry", { FIRST_WORD_OF_A_SLOT, ARG_IS(1, FUTEX_WAKE) } },
	FUTEX(FUTEX_WAIT_PRIVATE),
	FUTEX(FUTEX_WAIT_BITSET_PRIVATE),
	FUTEX(FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME),
	FUTEX(FUTEX_WAKE_PRIVATE),
	FUTEX(FUTEX_WAKE_BITSET_PRIVATE),
	FUTEX(FUTEX_REQUEUE_PRIVATE),
	FUTEX(FUTEX_CMP_REQUEUE_PRIVATE),
	FUTEX(FUTEX_WAKE_OP_PRIVATE),
	{ SYS_sched_yield, "hand the processor over" },
	{ SYS_mmap,
	  "map private anonymous memory",
	  { PLAIN_PROTECTION, ARG_MASKED(3, ~(uint64_t)(MAP_NORESERVE | MAP_POPULATE), ANONYMOUS) },
	  RULE_BYPASS,
	  STUB_BYPASS_LAYOUT },
	{ SYS_munmap, "unmap its own memory", .verdict = RULE_BYPASS, STUB_BYPASS_LAYOUT },
	{ SYS_mprotect,
	  "protect its own memory",
	  { PLAIN_PROTECTION },
	  RULE_BYPASS,
	  STUB_BYPASS_LAYOUT },
	ADVICE(MADV_DONTNEED, "discard its own pages", STUB_BYPASS_DISCARD),
	ADVICE(MADV_FREE, "discard its own pages", STUB_BYPASS_LAYOUT),
	ADVICE(MADV_HUGEPAGE, "choose the size of its own pages", STUB_BYPASS_LAYOUT),
	ADVICE(MADV_NOHUGEPAGE, "choose the size of its own pages", STUB_BYPASS_LAYOUT),
	{ SYS_madvise,
	  "keep mailboxes from a child",
	  { ARG_IS(0, SLOTS_BASE), ARG_IS(1, STUB_END - SLOTS_BASE), ARG_IS(2, MADV_DONTFORK) } },
	CLOCK(CLOCK_REALTIME),
	CLOCK(CLOCK_MONOTONIC),
	CLOCK(CLOCK_THREAD_CPUTIME_ID),
	CLOCK(CLOCK_MONOTONIC_RAW),
	CLOCK(CLOCK_REALTIME_COARSE),
	CLOCK(CLOCK_MONOTONIC_COARSE),
	CLOCK(CLOCK_BOOTTIME),
	CLOCK(CLOCK_TAI),
	{ SYS_sigaltstack, "give a new thread its signal stack" },
	{ SYS_exit, "end a thread" },

	{ SYS_mmap,
	  "map a file",
	  { PLAIN_PROTECTION, ARG_MASKED(3, ~(uint64_t)FILE_CHOICES, MAP_FIXED) },
	  RULE_GATED },
	{ SYS_mremap, "move or grow a mapping", .verdict = RULE_GATED },
	{ SYS_clone, "fork", { ARG_MASKED(0, ~(uint64_t)SAME_SPACE, PROCESS) }, RULE_GATED },
	{ SYS_clone, "start a thread", { ARG_IS(0, SAME_SPACE | THREAD) }, RULE_GATED },
	{ SYS_HELLO, "a new process shows its token", .verdict = RULE_SIGNAL },
	{ SYS_restart_syscall, "the stub repeats a wait by itself", .verdict = RULE_REFUSE },
};

const struct host_rules host_rules = { rows, ARRAY_SIZE(rows), STUB_CODE, STUB_CODE_SIZE };

/*
 * How guest code runs on the host, whichever platform intercepts it.
 *
 *   space     a host address space
 *   stub      a host process: one for each guest process. After vfork two share a space.
 *   context   a thread of a stub: one for each guest thread
 *
 * Everything is called with the kernel lock held. A context is *driven* by the one Sentry thread
 * that serves its task; only that thread may call the context_ functions, except where noted, and
 * only it makes the guest thread run. Whatever waits for the stub yields, and fails with -ESRCH
 * once the stub is dead or the context abandoned. Nothing that a stub reports is trusted further
 * than the guest's own registers and memory are.
 */
#pragma once

#include <stdatomic.h>

#include "sentry/abi/address.h"
#include "sentry/arch/fpu.h"
#include "sentry/arch/regs.h"

struct sock_fprog;
struct timer;
struct waitq;
struct space;
struct stub;
struct context;
struct stock;

/* Calls that a stub may answer by itself. */
enum shortcut {
	SHORTCUT_IDS = 1 << 0,     /* getpid, gettid, getuid, geteuid, getgid, getegid */
	SHORTCUT_YIELD = 1 << 1,   /* sched_yield */
	SHORTCUT_SIGMASK = 1 << 2, /* rt_sigprocmask */
	SHORTCUT_FUTEX =
		1 << 3, /* private wait, wake, requeue and wake-op, on the host's futexes */
	SHORTCUT_CLOCKS = 1 << 4, /* clock_gettime, for the clocks of the vDSO */
	SHORTCUT_MEMORY = 1 << 5, /* what a hostile one can do through a bypass; see below */
	SHORTCUTS_ALL = (1 << 6) - 1,
};

/*
 * What those answers come from. The guest can write all of it: the kernel keeps its own copy of
 * everything but `sigmask`, which is the guest's to choose apart from SIGKILL and SIGSTOP.
 *
 * The stub stores a new mask and then reads `sigpending`; if that shows an unblocked signal, it
 * raises EVENT_INTERRUPT. So the kernel adds to `sigpending` first and reads `sigmask` after.
 */
struct thread_page {
	_Atomic uint64_t sigmask;
	_Atomic uint64_t sigpending;
	_Atomic uint32_t shortcuts;
	uint32_t pid, tid, uid, euid, gid, egid;
	_Atomic bool hurried; /* the platform's own: see MEMORY_TOUCH */
};

enum event_kind {
	EVENT_SYSCALL,
	EVENT_FAULT,
	EVENT_INTERRUPT, /* context_interrupt() took effect, or the context was abandoned */
	EVENT_GONE,      /* the stub is dead: the host killed it, or stub_kill() did */
	EVENT_REFUSAL,   /* a parting order failed: the guest is still in its call */
};

struct fault {
	int signal, code; /* SIGSEGV, SIGBUS, SIGILL, SIGFPE or SIGTRAP, and the host's si_code */
	uint64_t address, trap_number, error_code;
};

struct event {
	enum event_kind kind;
	/* EVENT_SYSCALL. For the 32-bit and x32 entries, `nr` is beyond every table. */
	struct sys_args call;
	/*
	 * The stub was answering this call itself, by waiting on a host futex, and was interrupted.
	 * The call is not to be run: its result is -ERESTARTSYS, or -ERESTARTNOHAND with a timeout.
	 */
	bool cut_short;
	struct fault fault;
	int error; /* EVENT_REFUSAL */
};

enum clone_kind {
	CLONE_KIND_THREAD, /* same stub */
	CLONE_KIND_SHARED, /* new stub, same space */
	CLONE_KIND_FORK,   /* new stub, and a copy of the space */
};

enum memory_op {
	MEMORY_MAP, /* always fixed; `flags` is MAP_PRIVATE or MAP_SHARED */
	MEMORY_UNMAP,
	MEMORY_PROTECT,
	MEMORY_ADVISE, /* `flags` is MADV_DONTNEED, MADV_FREE, MADV_HUGEPAGE or MADV_NOHUGEPAGE */
	MEMORY_REMAP,  /* to `target` and `target_length`; in place if `target` is `start` */
	MEMORY_ZERO,   /* clears bytes of a writable mapping; need not be aligned */
	MEMORY_TOUCH,  /* faults each page in, for writing if `prot` has PROT_WRITE */
};

/*
 * Anonymous memory (`fd` -1) is private: shared memory is always a file. MEMORY_MAP also takes
 * MAP_NORESERVE and MAP_POPULATE, and MEMORY_REMAP takes MREMAP_DONTUNMAP. A mapping grants the
 * whole file in the descriptor's mode, so only a shared mapping that may be written gets a
 * descriptor that can write. MAP_GROWSDOWN is a mark for the caller's own use. Under stub_press(),
 * MEMORY_TOUCH may skip to its last page.
 */
struct map_order {
	enum memory_op op;
	int prot, flags, fd;
	uint64_t start, length, offset, target, target_length;
};

struct usage {
	int64_t user_time, system_time; /* nanoseconds */
	uint64_t peak_resident, minor_faults, major_faults, voluntary_switches, forced_switches;
};

/* In bytes. */
struct footprint {
	uint64_t mapped;          /* a few pages of the platform's among it */
	uint64_t writable;        /* of that, what is private too */
	uint64_t anonymous, file; /* resident */
};

/* The files about a stub that the gofer opens for us. */
enum stub_file {
	STUB_FILE_MEM,
	STUB_FILE_STATM,
	STUB_FILE_PAGEMAP,
	STUB_FILE_SCHEDSTAT,
	STUB_FILE_STAT,
	STUB_FILE_SMAPS,
	STUB_FILE_MAPS,
};

/* One argument that a call reads, which the stub copies into the data window beforehand. */
enum prefetch_kind {
	PREFETCH_NONE,
	PREFETCH_STRING,
	PREFETCH_FIXED,
	PREFETCH_COUNTED,
	PREFETCH_VECTOR, /* after an array of iovecs: the bytes of its first that has any */
	PREFETCH_STACK,  /* no argument: from the word below the stack pointer */
};

struct prefetch {
	uint8_t kind, arg;
	uint16_t size; /* in all; or, if counted by the next argument, of one element */
};

enum {
	PREFETCH_CALLS = 512,
	PREFETCH_PER_CALL = 2
};

struct platform_config {
	const char *name;         /* NULL: the best that works on this host */
	_Atomic bool cpu_limited; /* see platform_set_cpu_quota(); the hand-off reads it unlocked */
	void (*describe_call)(unsigned nr, struct prefetch ret[PREFETCH_PER_CALL]);
	/* Yields; a descriptor for host_close(). `tid` is a host thread of the stub `pid`. */
	int (*open_stub_file)(void *opener, pid_t pid, pid_t tid, enum stub_file which);
	void *opener;
};

/*
 * In the jail, while the Sentry has one thread and no filter: after host_system_init(),
 * host_fds_init(), clocks_start() and events_init(). It takes SIGCHLD for itself.
 */
MUST_USE int platform_start(const struct platform_config *config);

/* The filter that the Sentry itself is to run under: only one platform needs to trace. */
const struct sock_fprog *platform_sentry_filter(void);

/* -EEXIST if this process's layout collides with the stub's; executing it again draws a new one. */
MUST_USE int platform_reserve_layout(void);

/* Our vDSO, which is mapped in every space above GUEST_TOP. */
struct grange platform_vdso(void);

/*
 * A stock is where fresh stubs come from: a template, and a few spare forks of it. They inherit its
 * cgroup, so each member of a pod has its own. stock_create() yields. After stock_close() the
 * template and the spare stubs are killed, and context_spawn() fails. Both give -ENOTRECOVERABLE
 * once the host has killed their template and its spares.
 */
MUST_USE int stock_create(struct stock **ret);
pid_t stock_template_pid(const struct stock *s);
void stock_close(struct stock *s);
struct stock *stock_get(struct stock *s);
void stock_put(struct stock *s);

/*
 * A context in a fresh stub with an empty space, zeroed registers and a reset FPU. A `stock` of
 * NULL is the one that the platform started with. Yields.
 */
MUST_USE int context_spawn(struct stock *stock, struct context **ret);

/* Moves the monotonic clocks forward, for every container. Yields. */
MUST_USE int platform_advance_clocks(int64_t duration);

/*
 * A context with the parent's registers and FPU, at rest until it is run. Yields. Its thread page
 * is zeroed. No memory order may be in flight in the space during a fork. Until the thread that
 * will drive it first uses it, its creator may call context_regs() and context_page() on it.
 */
MUST_USE int context_clone(struct context *parent, enum clone_kind kind, struct context **ret);

/* Ends the host thread, and kills the stub if that was its last. Any thread, if never driven. */
void context_destroy(struct context *c);

/* Runs the guest until it needs the kernel. Yields. */
void context_run(struct context *c, struct event *ret);

/* Any thread. Makes the present or the next context_run() return soon, if the stub obeys. */
void context_interrupt(struct context *c);

/* Any thread. Ends every wait for this context, now and later, whether the stub obeys or not. */
void context_abandon(struct context *c);

/* The result of the call that was reported, without the cost of fetching the registers. */
void context_set_result(struct context *c, int64_t result);

/*
 * The registers, with original addresses even at a patched site; changes apply at the next run.
 * At a call, `orig_rax` is its number and `rip` follows it; otherwise `orig_rax` is -1.
 * Does not yield. Any thread may use it while the driver is asleep and the guest at rest.
 */
struct regs *context_regs(struct context *c);

MUST_USE int context_get_fpu(struct context *c, struct fpu_state *ret); /* yields */
void context_set_fpu(struct context *c, const struct fpu_state *state); /* it is fpu_valid() */

/* Any thread. Each is valid as long as the context is. */
struct thread_page *context_page(struct context *c);
struct stub *context_stub(struct context *c);
struct space *context_space(struct context *c);

/* Any thread. Whether the guest thread waits on a host futex; the guest's own word for it. */
bool context_napping(struct context *c);

/*
 * When a wait on a host futex that was cut short is to end, on clock_monotonic(); 0 if it has no
 * relative timeout. Setting it yields, and holds for the guest's next such wait.
 */
int64_t context_nap_deadline(struct context *c);
void context_set_nap_deadline(struct context *c, int64_t deadline);

/* Stores the results that still wait, and forgets the prefetched arguments. Yields. */
void context_settle(struct context *c);

/* Any thread. The CPU time of this host thread, in nanoseconds. Yields. */
int64_t context_cpu_time(struct context *c);

/* Which of the sandbox's processors, from 0, the guest thread last ran on. */
unsigned context_cpu(struct context *c);

/* Carries out orders in turn, until one fails; `*done`, if wanted, is how many succeeded. Yields.
 */
MUST_USE int context_order(struct context *c, const struct map_order *orders, size_t count,
			   size_t *done);

/*
 * Parting orders are the last thing that a call does. The stub carries them out at the start of the
 * next context_run(), and reports only if one fails. Until then the context is good for nothing but
 * context_set_result() and its end. At most one of them maps a file. None of these yields.
 */
enum {
	PARTING_ORDERS_MAX = 2
};

bool context_takes_parting_orders(const struct context *c);
MUST_USE int context_order_on_parting(struct context *c, const struct map_order *orders,
				      size_t count);
bool context_has_parting_orders(const struct context *c);

/*
 * Makes so many private bytes resident beyond the guest's addresses, if it can, where the host
 * frees them last. A fork does not count as having them, and must drop them: while it shares them,
 * its parent's death frees none. Both yield.
 */
#define CUSHION_MAX MIB(4)
void context_add_cushion(struct context *c, uint64_t size);
void context_drop_cushion(struct context *c);
bool space_has_cushion(const struct space *s);

/*
 * Most orders about memory pass the gate by a bypass, through which a hostile stub can make such
 * calls unasked. Once that is closed, for good and in later forks too, it can only leave out what
 * it is ordered, and each order takes longer. Where stubs cannot disobey there is none.
 */
enum bypass {
	BYPASS_LAYOUT = 1 << 0,  /* all but the next */
	BYPASS_DISCARD = 1 << 1, /* MADV_DONTNEED */
	BYPASSES_ALL = (1 << 2) - 1,
};

unsigned space_bypasses(const struct space *s); /* those that are open */

/*
 * Each yields. The first does not depend on the stub obeying, but fails with -EPERM on a host that
 * does not let us write to its code. The second then has the stub help, and close them all: no
 * other order may be in flight.
 */
MUST_USE int space_close_bypasses(struct space *s, unsigned which);
MUST_USE int context_close_bypasses(struct context *c, unsigned which);

/* An atomic compare-and-exchange on an aligned word. `*expected` gets the old value. Yields. */
MUST_USE int context_exchange(struct context *c, gptr word, uint32_t *expected, uint32_t desired);

/*
 * Guest memory, through the data window where possible. Ranges are below GUEST_TOP or in the vDSO.
 * Each returns how many bytes were moved before a fault, and may yield.
 *
 * context_write_later() is for a call's results: the bytes land before the guest thread next runs,
 * and before any later order, read or write through this context. The caller has checked that the
 * range is mapped writable; if it faults all the same, the call's result becomes -EFAULT.
 */
size_t context_read(struct context *c, void *dst, gptr src, size_t len);
size_t context_write(struct context *c, gptr dst, const void *src, size_t len);
size_t context_write_later(struct context *c, gptr dst, const void *src, size_t len);

/*
 * The window itself, to save a copy. The guest can change these bytes at any time: move them, never
 * parse them. None of these yields, and a pointer is good until the context's next use.
 *
 * context_peek() gives the prefetched copy of `src` and shortens `*len` to it, or gives NULL.
 * context_reserve() gives room for `len` bytes of results, or NULL; context_commit() then has the
 * first `len` of them written as context_write_later() would.
 */
const void *context_peek(struct context *c, gptr src, size_t *len);
void *context_reserve(struct context *c, size_t len);
void context_commit(struct context *c, gptr dst, size_t len);

/* Any thread may use a stub or a space that it holds a reference to. */
struct stub *stub_get(struct stub *s);
void stub_put(struct stub *s);

/* Neither depends on the stub obeying. After stub_halt() no guest code runs but memory remains. */
void stub_kill(struct stub *s);
void stub_halt(struct stub *s);

/* Whether guest code can run unasked, and ignore interrupts. Only then is a stub ever suspended. */
bool stubs_can_disobey(void);

/*
 * A halt that can be undone, and that only delays an honest stub, whatever it was doing. Until
 * stub_resume(), `when_awaited` fires whenever a driver begins to wait for the stub. False if the
 * stub has been killed or halted.
 */
bool stub_suspend(struct stub *s, struct timer *when_awaited);
void stub_resume(struct stub *s);
bool stub_is_suspended(const struct stub *s);

/*
 * For a stub that is awaited, and whose answer is needed before its process can stop. It is let
 * run, and `again` is armed, upon which the caller presses on. False once it has proved to be doing
 * something else than answering. Nothing counts against it while a context may run guest code.
 * Running one starts the count anew, as does stub_relent().
 */
MUST_USE bool stub_press(struct stub *s, struct timer *again);
void stub_relent(struct stub *s);

/* Whether a driver waits for it, to run guest code or to carry out an order. */
bool stub_is_awaited(const struct stub *s);

/* Tells the host threads that it keeps for later to end. False if it has none. */
bool stub_dismiss_spares(struct stub *s);

/*
 * A stub can keep a host thread that was told to end, or whose birth it says has failed. Its
 * surplus is how many such threads it may have, and grows with honest exits too until the host is
 * asked. stubs_count_threads() asks about each stub with a surplus of `least` or more, and yields.
 */
uint64_t stub_surplus_threads(const struct stub *s);
uint64_t stubs_surplus_bound(void); /* no less than the sum of all surpluses, and quick */
void stubs_count_threads(uint64_t least);

/* Woken when the stub dies other than by stub_kill(). */
struct waitq *stub_casualty(struct stub *s);

/* CPU time so far. The other figures are known only once stub_wait() has returned. */
void stub_usage(struct stub *s, struct usage *ret);
int64_t stub_cpu_time(struct stub *s);

/* Yields until a killed stub is gone from the host. */
void stub_wait(struct stub *s);

/* Whether some killed stub is still on the host. One that is frozen stays until it is thawed. */
bool stubs_are_dying(void);

/* Yields; a descriptor for host_close(). */
MUST_USE int stub_open(struct stub *s, enum stub_file which);

/* The same, for one that is closed before the call ends. The guest's shortage does not stop it. */
MUST_USE int stub_open_briefly(struct stub *s, enum stub_file which);

/*
 * Yields, but not after the figures are read. -ENODATA: its first host thread has ended and not by
 * our doing, so either the host is killing it or it disobeys.
 */
MUST_USE int stub_footprint(struct stub *s, struct footprint *ret);

/* Whether an error from a stub's files means that this host shows us none. */
static inline bool is_hosts_refusal(int error)
{
	return error == -ENOENT || error == -EACCES || error == -EPERM;
}

/* Under two processors' worth, spinning would eat into it. A quota of 0 is none. */
void platform_set_cpu_quota(uint64_t quota, uint64_t period);

/*
 * For a thread that is about to ask the gofer many things. The gofer's thread comes to its
 * processor, and the host would then wake it on an idle one after each reply, which takes longer.
 */
void platform_stay_on_cpu(void);

struct space *space_get(struct space *s);
void space_put(struct space *s);

/* What `ps` on the host shows for it: the start of these terminated strings. Yields. */
void space_set_title(struct space *s, const char *strings, size_t len);

/*
 * Each yields and returns how many bytes were moved. The _forced pair ignores protections, as a
 * debugger does, and shows the guest's original code.
 */
size_t space_read(struct space *s, void *dst, gptr src, size_t len);
size_t space_write(struct space *s, gptr dst, const void *src, size_t len);
size_t space_read_forced(struct space *s, void *dst, gptr src, size_t len);
size_t space_write_forced(struct space *s, gptr dst, const void *src, size_t len);

/* Of a stub that the host kills, it tells before the memory is free, which no signal does. Yields.
 */
bool space_is_gone(struct space *s);

struct host_file {
	uint64_t device, inode;
};

struct host_mapping {
	struct grange range;
	struct host_file file;
	bool is_shared, is_writable;
};

struct mapping_visitor {
	void (*visit)(void *argument, const struct host_mapping *m);
	void *argument;
	bool only_writers; /* those that are shared and could be made writable; slower */
};

/*
 * Visits the mappings as the host lists them. None counts once the space's stubs are killed, or on
 * a host that shows us none. Yields.
 */
MUST_USE int space_visit_mappings(struct space *s, struct mapping_visitor visitor);

/*
 * Patching. A call site that traps often is rewritten to jump into the stub by way of a trampoline,
 * which must lie within 2 GiB of it. The owner of the mapping list drives this, while no memory
 * order is in flight: when context_hot_site() names a site in private code that the guest cannot
 * write, it calls context_patch(). If that fails with -ENOSPC, it maps PATCH_AREA_SIZE bytes of
 * anonymous PROT_READ | PROT_EXEC memory within PATCH_REACH of the site, and passes the address
 * as `new_area`; otherwise that is 0.
 */
#define PATCH_AREA_SIZE KIB(64)
#define PATCH_AREAS_MAX 16 /* in a space */
#define PATCH_REACH GIB(1)

/* The site of the call just reported, once; else 0. */
uint64_t context_hot_site(struct context *c);
MUST_USE int context_patch(struct context *c, uint64_t site, uint64_t new_area);

/*
 * Restores the original code of every site in the range, and of every site whose trampoline is in
 * it; areas in the range are forgotten. Call it before the range is unmapped, replaced, moved,
 * discarded or made writable. Yields only if there is such a site.
 */
void space_unpatch(struct space *s, struct grange range);

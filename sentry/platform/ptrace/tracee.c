/* Driving one traced thread. */
#include "sentry/platform/ptrace/tracee.h"

#include <sys/syscall.h>

#include "sentry/host/process.h"
#include "sentry/host/tracer.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

enum {
	HOST_FPU_MAX = 16384
};

extern const uint8_t stub_image[];

const struct traced_table *traced_table(void)
{
	return (const struct traced_table *)(stub_image + (STUB_TRACED_TABLE - STUB_CODE));
}

static int attach(const struct context *c)
{
	TRY(host_trace_attach(c->tid));
	TRY(host_trace_wait(c->tid));
	return host_is_thread_of(c->stub->pid, c->tid) ? 0 : -ESRCH;
}

/* The host's layout may go on beyond ours, and it takes only the whole. */
static int load_fpu(struct tracee *t)
{
	SCOPED(heap) uint8_t *whole = heap_buffer(HOST_FPU_MAX);

	if (!whole)
		return -ENOMEM;
	size_t size = (size_t)TRY(host_trace_get_fpu(t->context.tid, whole, HOST_FPU_MAX));

	memcpy(whole, t->fpu, fpu_size());
	t->fpu_changed = false;
	return host_trace_set_fpu(t->context.tid, whole, size);
}

int tracee_prepare(struct tracee *t)
{
	if (context_lost(&t->context))
		return -ESRCH;
	if (!t->attached)
		TRY(UNLOCKED(attach(&t->context)));
	t->attached = true;
	return t->fpu_changed ? load_fpu(t) : 0;
}

int tracee_get_fpu(struct tracee *t, struct fpu_state *ret)
{
	const size_t software_bytes = 48;
	uint64_t present;

	TRY(tracee_prepare(t));
	memset(ret, 0, sizeof(*ret));
	TRY(host_trace_get_fpu(t->context.tid, ret, fpu_size()));
	memset(ret->bytes + FPU_LEGACY_SIZE - software_bytes, 0, software_bytes);
	memcpy(&present, ret->bytes + FPU_LEGACY_SIZE, sizeof(present));
	present &= fpu_features();
	memcpy(ret->bytes + FPU_LEGACY_SIZE, &present, sizeof(present));
	return 0;
}

static int continue_to_stop(pid_t tid, struct regs *regs, bool guest_code)
{
	TRY(host_trace_resume(tid, guest_code));
	int stop = TRY(host_trace_wait(tid));

	TRY(host_trace_get_regs(tid, regs));
	return stop;
}

static int set_regs(pid_t tid, struct regs regs)
{
	regs.orig_rax = UINT64_MAX; /* so that the host neither runs nor restarts a call */
	return host_trace_set_regs(tid, &regs);
}

int tracee_step(struct tracee *t, struct regs *regs, bool guest_code)
{
	TRY(set_regs(t->context.tid, *regs));
	return UNLOCKED(continue_to_stop(t->context.tid, regs, guest_code));
}

static struct regs routine_regs(uint64_t routine, const struct sys_args *call)
{
	return (struct regs){
		.rip = routine,
		.rsp = STUB_TRACED_TABLE, /* which starts with the address to return to */
		.rax = call->nr,
		.rdi = call->arg[0],
		.rsi = call->arg[1],
		.rdx = call->arg[2],
		.r10 = call->arg[3],
		.r8 = call->arg[4],
		.r9 = call->arg[5],
		.cs = USER_CS,
		.ss = USER_SS,
		.rflags = RFLAGS_INITIAL,
	};
}

int64_t tracee_run_routine(struct tracee *t, uint64_t routine, const struct sys_args *call)
{
	struct regs regs = routine_regs(routine, call);

	TRY(tracee_prepare(t));
	for (int stop = TRY(tracee_step(t, &regs, false)); stop != SIGTRAP;) {
		if (stop == SIGSEGV || stop == SIGBUS)
			return -EFAULT;
		stop = TRY(UNLOCKED(continue_to_stop(t->context.tid, &regs, false)));
	}
	return (int64_t)regs.rax;
}

static void let_go(struct tracee *t, uint64_t routine, uint64_t nr)
{
	struct context *c = &t->context;

	/* A thread that is let go with the guest's registers would run unwatched. */
	if (set_regs(c->tid, routine_regs(routine, &(struct sys_args){ nr })) < 0 ||
	    host_trace_detach(c->tid) < 0)
		stub_kill(c->stub);
	t->attached = false;
}

void tracee_park(struct tracee *t)
{
	if (t->attached)
		let_go(t, traced_table()->park, 0);
}

/* The thread of a context that was never driven stops at once, so the lock may stay held. */
void tracee_exit(struct tracee *t)
{
	if (t->attached || attach(&t->context) == 0)
		let_go(t, traced_table()->call, SYS_exit);
}

/* Running a guest thread under ptrace, and the platform's ops. */
#include <linux/filter.h>

#include "sentry/abi/time.h"
#include "sentry/arch/cpu.h"
#include "sentry/host/process.h"
#include "sentry/host/thread.h"
#include "sentry/host/tracer.h"
#include "sentry/platform/ptrace/tracee.h"
#include "sentry/platform/stub/mailbox.h"
#include "sentry/sync/heap.h"

enum {
	TRAP_DEBUG = 1,
	TRAP_BREAKPOINT = 3,
	TRAP_OPCODE = 6,
	TRAP_PROTECTION = 13,
	TRAP_PAGE = 14,
	TRAP_SIMD = 19
};

extern const struct sock_fprog tracer_filter;

/* A tracer is not told the processor's trap number, but the signal all but names it. */
static uint64_t trap_number(const siginfo_t *info)
{
	switch (info->si_signo) {
	case SIGILL:
		return TRAP_OPCODE;
	case SIGFPE:
		return info->si_code == FPE_INTDIV ? 0 : TRAP_SIMD;
	case SIGTRAP:
		return info->si_code == SI_KERNEL ? TRAP_BREAKPOINT : TRAP_DEBUG;
	default:
		return info->si_code == SI_KERNEL ? TRAP_PROTECTION : TRAP_PAGE;
	}
}

static struct event fault_event(struct context *c)
{
	siginfo_t info;

	if (host_trace_signal(c->tid, &info) < 0 || info.si_signo == SIGSYS)
		info = (siginfo_t){ .si_signo = SIGSEGV, .si_code = SI_KERNEL };
	return (struct event){ .kind = EVENT_FAULT,
			       .fault = { info.si_signo, info.si_code, (uint64_t)info.si_addr,
					  trap_number(&info) } };
}

/* The host's vDSO makes this call where it cannot read the clock, and wants the host's time. */
static void serve_host_vdso(struct tracee *t)
{
	int64_t now =
		t->stopped.rdi <= CLOCK_TAI ? host_clock_if_any((clockid_t)t->stopped.rdi) : 0;
	struct abi_timespec time = timespec_from_ns(now);
	bool stored =
		now >= 0 && t->stopped.rsi < GUEST_TOP &&
		space_write(t->context.stub->space, GPTR(t->stopped.rsi), &time, sizeof(time));

	t->stopped.rax = stored ? 0 : (uint64_t)(now < 0 ? now : -EFAULT);
}

static struct event call_event(struct tracee *t)
{
	struct event event = { .kind = EVENT_SYSCALL, .call = regs_call(&t->stopped) };

	if (t->stopped.rip - HOST_VDSO_BASE < HOST_VDSO_ROOM) {
		serve_host_vdso(t);
		return (struct event){ .kind = EVENT_INTERRUPT };
	}
	/* Only `syscall` leaves its return address in rcx. */
	event.call.nr = t->stopped.rcx == t->stopped.rip
				? MIN((uint32_t)event.call.nr, REPORT_FOREIGN_CALL)
				: REPORT_FOREIGN_CALL;
	t->stopped.orig_rax = event.call.nr;
	return event;
}

static int run_to_stop(struct tracee *t)
{
	struct context *c = &t->context;

	TRY(tracee_prepare(t));
	TRY(tracee_drop_parents_shuttle(t));
	t->stopped = regs_fit_to_run(*context_regs(c));
	c->regs_loaded = c->result_set = false;
	if (c->interrupt_wanted || c->abandoned) /* while we attached */
		return SIGNAL_INTERRUPT;
	c->running = true;
	int stop = tracee_step(t, &t->stopped, true);

	c->running = false;
	c->cpu = cpu_number();
	return stop;
}

static void run(struct context *c, struct event *ret)
{
	int stop = run_to_stop(tracee_of(c));

	if (stop == HOST_STOP_CALL) {
		*ret = call_event(tracee_of(c));
	} else if (stop == SIGSEGV || stop == SIGBUS || stop == SIGILL || stop == SIGFPE ||
		   stop == SIGTRAP || stop == SIGSYS) {
		*ret = fault_event(c);
	} else if (stop >= 0 || c->abandoned) {
		*ret = (struct event){ .kind = c->stub->dead ? EVENT_GONE : EVENT_INTERRUPT };
	} else {
		stub_kill(c->stub);
		*ret = (struct event){ .kind = EVENT_GONE };
	}
}

static void interrupt(struct context *c)
{
	if (c->running && !c->stub->dead)
		host_interrupt(c->stub->pid, c->tid);
}

static void load_regs(struct context *c)
{
	c->regs = tracee_of(c)->stopped;
}

static int get_fpu(struct context *c, struct fpu_state *ret)
{
	return tracee_get_fpu(tracee_of(c), ret);
}

static void set_fpu(struct context *c, const struct fpu_state *state)
{
	*tracee_of(c)->fpu = *state;
	tracee_of(c)->fpu_changed = true;
}

static int64_t make_host_call(struct tracee *t, const struct sys_args *order)
{
	int64_t result = tracee_run_routine(t, traced_table()->call, order);

	tracee_forget_pages(&t->context);
	return result;
}

static int64_t carry_out(struct tracee *t, const struct sys_args *order)
{
	const struct traced_table *routines = traced_table();

	switch (order->nr) {
	case ORDER_ZERO:
		return tracee_run_routine(t, routines->zero, order);
	case ORDER_TOUCH:
		return tracee_run_routine(t, routines->touch, order);
	case ORDER_EXCHANGE:
		return tracee_run_routine(t, routines->exchange, order);
	case ORDER_THREAD_TIME:
		return -EOPNOTSUPP;
	default:
		return make_host_call(t, order);
	}
}

static int64_t call(struct context *c, const struct sys_args *calls, size_t count, size_t *done)
{
	int64_t result = 0;

	for (*done = 0; *done < count; ++*done)
		result = TRY(carry_out(tracee_of(c), &calls[*done]));
	return result;
}

static void destroy(struct context *c)
{
	struct tracee *t = tracee_of(c);

	if (!c->stub->killed && !c->stub->dead)
		(c->tid == c->stub->pid ? tracee_park : tracee_exit)(t);
	if (c->stub->killed && !c->stub->dead && c->tid != c->stub->pid)
		stub_leave_thread(c->stub, c->tid);
	tracee_free(t);
}

static void destroy_space(struct space *s)
{
	struct traced_space *traced = CONTAINER_OF(s, struct traced_space, space);

	shuttle_destroy(traced);
	heap_free(traced);
}

static bool available(void)
{
	return true;
}

const struct platform_ops ptrace_platform = {
	.name = "ptrace",
	.sentry_filter = &tracer_filter,
	.available = available,
	.start = tracee_start_template,
	.clone = tracee_clone,
	.destroy = destroy,
	.destroy_space = destroy_space,
	.run = run,
	.interrupt = interrupt,
	.abandon = interrupt,
	.load_regs = load_regs,
	.get_fpu = get_fpu,
	.set_fpu = set_fpu,
	.call = call,
	.awaits = tracee_awaits,
	.shuttle = tracee_shuttle,
	.bring_in = tracee_bring_in,
};

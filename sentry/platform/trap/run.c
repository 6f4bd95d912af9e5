/* Commands and reports: running a guest thread, and having its stub work for us. */
#include <linux/filter.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "sentry/host/process.h"
#include "sentry/host/thread.h"
#include "sentry/platform/trap/gate.h"
#include "sentry/platform/trap/trap.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

#define KICK_INTERVAL (20 * NS_PER_MS)

extern const struct sock_fprog sentry_filter;

static struct prefetch prefetches[PREFETCH_CALLS][PREFETCH_PER_CALL];

static int start(struct context **template)
{
	for (unsigned nr = 0; nr < PREFETCH_CALLS; nr++)
		platform_settings.describe_call(nr, prefetches[nr]);
	return trap_start(template);
}

static void drop_permit(struct trap_context *t)
{
	if (t->permit)
		gate_revoke(t->permit);
	heap_free(MOVE(t->permit));
}

/* Passes the turn, and waits for it with the kernel lock dropped. */
static int exchange(struct trap_context *t, struct command command, struct report *ret)
{
	struct context *c = &t->context;

	if (context_lost(c))
		return -ESRCH;
	command.flags |= t->fpu_changed ? COMMAND_LOAD_FPU : 0;
	command.results_start = c->window.results_start;
	command.results_end = c->window.results_end;
	t->fpu_changed = false;
	window_results_sent(&c->window);
	context_begin_wait(c);
	bool answered = handoff_exchange(t, &command, ret);

	c->awaited = false;
	timer_cancel(&t->kick_timer);
	if (!answered)
		return -ESRCH;
	if (t->permit)
		drop_permit(t);
	c->cpu = ret->cpu;
	return 0;
}

int trap_command(struct trap_context *t, enum command_kind kind, struct report *ret)
{
	TRY(exchange(t, (struct command){ .kind = (uint8_t)kind }, ret));
	return ret->kind == REPORT_DONE ? 0 : -EIO;
}

/*
 * Every order has a permit, since its bypass may be closed while it is under way. A parting order
 * that a signal restarted at the gate has spent its permit, and is given again.
 */
static int exchange_with_orders(struct trap_context *t, struct command command,
				const struct sys_args *calls, size_t count, struct report *ret)
{
	struct context *c = &t->context;
	struct permit permit;
	int error;

	command.order_count = (uint8_t)count;
	do {
		permit = (struct permit){ .pid = c->stub->pid,
					  .tid = c->tid,
					  .calls = calls,
					  .count = count,
					  .parting = command.kind == COMMAND_RESUME };
		memcpy(window_tail(&c->window), calls, count * sizeof(*calls));
		gate_grant(&permit);
		error = exchange(t, command, ret);
		gate_revoke(&permit);
	} while (!error && permit.repeated && ret->kind == REPORT_DONE);
	return error;
}

static int64_t call(struct context *c, const struct sys_args *calls, size_t count, size_t *done)
{
	const struct command command = { .kind = COMMAND_ORDERS };
	struct report report;

	*done = 0;
	TRY(exchange_with_orders(trap_context(c), command, calls, count, &report));
	if (report.kind != REPORT_DONE)
		return -EIO;
	*done = MIN(report.arg[1], count);
	return *done == count ? (int64_t)(report.arg[0] & INT64_MAX)
			      : reported_error(report.arg[0]);
}

static void load_regs(struct context *c)
{
	struct trap_context *t = trap_context(c);

	c->regs = t->box->regs;
	atomic_signal_fence(memory_order_seq_cst);
	c->regs.rip = patches_original_address(&trap_space(c->stub->space)->patches, c->regs.rip);
	if (!c->in_call)
		return;
	/* What was reported is what ran, and what a tracer or a restart must see. */
	c->regs.orig_rax = t->call_number;
	c->regs.rcx = c->regs.rip;
	c->regs.r11 = c->regs.rflags;
}

static void store_regs(struct trap_context *t)
{
	struct space *space = t->context.stub->space;
	struct regs regs = regs_fit_to_run(t->context.regs);

	/* A patched site needs GS, and stepping must see the guest's own instructions. */
	if (regs.gs_base || (regs.rflags & RFLAGS_TRAP))
		patches_forbid(space);
	regs.rip = patches_resume_address(&trap_space(space)->patches, regs.rip);
	t->box->regs = regs;
}

static void accept_call(struct trap_context *t, const struct report *report, struct event *ret)
{
	struct window_part fetched[PREFETCH_PER_CALL] = { 0 };

	*ret = (struct event){ .kind = EVENT_SYSCALL,
			       .cut_short = report->flags & REPORT_CUT_SHORT };
	ret->call.nr = t->call_number = report->nr;
	memcpy(ret->call.arg, report->arg, sizeof(ret->call.arg));
	if (report->nr < PREFETCH_CALLS) {
		const struct prefetch *what = prefetches[report->nr];

		fetched[0].address = prefetch_address(what[0], &ret->call, t->box);
		fetched[0].length = MIN(report->first_prefetched, (uint32_t)PREFETCH_MAX);
		fetched[1].address = prefetch_address(what[1], &ret->call, t->box);
		fetched[1].offset = (uint32_t)window_after(fetched[0].length);
		fetched[1].length = (uint32_t)MIN(report->second_prefetched, STRING_PREFETCH_MAX);
	}
	window_refill(&t->context.window, fetched);
}

static bool is_fault_signal(int signal)
{
	return signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGTRAP;
}

/* False if the fault came from our own patch, and the guest is to carry on. */
static bool accept_fault(struct trap_context *t, struct event *ret)
{
	struct context *c = &t->context;

	*ret = (struct event){ .kind = EVENT_FAULT, .fault = t->box->fault };
	atomic_signal_fence(memory_order_seq_cst);
	if (!is_fault_signal(ret->fault.signal))
		ret->fault.signal = SIGSEGV;
	if (ret->fault.code <= 0 || ret->fault.code > SI_KERNEL)
		ret->fault.code = SI_KERNEL;
	uint64_t rip = *(volatile uint64_t *)&t->box->regs.rip;

	if (!patches_explain_fault(&trap_space(c->stub->space)->patches, t->patch_generation, &rip))
		return true;
	t->box->regs.rip = rip;
	return false;
}

static int resume(struct trap_context *t, struct report *ret)
{
	struct context *c = &t->context;
	struct command command = { .kind = COMMAND_RESUME, .result = c->result };

	if (c->regs_loaded)
		store_regs(t);
	command.flags = c->regs_loaded ? COMMAND_LOAD_REGS : c->result_set ? COMMAND_SET_RESULT : 0;
	if (c->interrupt_wanted) /* while store_regs() yielded, or before parting orders */
		t->box->interrupt = true;
	t->patch_generation = trap_space(c->stub->space)->patches.generation;
	c->regs_loaded = c->result_set = false;
	c->running = true;
	int error = c->parting_count
			    ? exchange_with_orders(t, command, c->parting, c->parting_count, ret)
			    : exchange(t, command, ret);

	c->running = false;
	if (c->interrupt_wanted)
		t->box->interrupt = false;
	t->fpu_in_mailbox = !error && (ret->flags & REPORT_FPU_SAVED);
	return error;
}

static void run(struct context *c, struct event *ret)
{
	struct trap_context *t = trap_context(c);
	struct report report;

	if (resume(t, &report) < 0) {
		*ret = (struct event){ .kind = c->stub->dead ? EVENT_GONE : EVENT_INTERRUPT };
		return;
	}
	if (report.kind == REPORT_DONE && c->parting_count) {
		*ret = (struct event){ .kind = EVENT_REFUSAL,
				       .error = reported_error(report.arg[0]) };
		return;
	}
	if (report.flags & REPORT_HOT_SITE)
		c->hot_site = *(volatile uint64_t *)&t->box->hot_site;
	if (report.kind == REPORT_CALL)
		return accept_call(t, &report, ret);
	window_refill(&c->window, (struct window_part[PREFETCH_PER_CALL]){ 0 });
	if (report.kind != REPORT_FAULT || !accept_fault(t, ret))
		*ret = (struct event){ .kind = EVENT_INTERRUPT };
}

/* A newborn that cannot take a signal yet will see the flag before it runs guest code. */
static void interrupt(struct context *c)
{
	struct mailbox *box = trap_context(c)->box;

	box->interrupt = true;
	if (box->self)
		host_interrupt(c->stub->pid, c->tid);
}

/* The word that the driver sleeps on is the guest's too, so no single wake-up is sure to work. */
static void kick_until_awake(struct timer *timer)
{
	struct trap_context *t = CONTAINER_OF(timer, struct trap_context, kick_timer);

	host_shared_wake(&t->box->turn);
	timer_arm(timer, deadline_after(KICK_INTERVAL));
}

static void abandon(struct context *c)
{
	struct trap_context *t = trap_context(c);

	handoff_kick(t);
	t->kick_timer.fire = kick_until_awake;
	if (c->awaited && !t->kick_timer.armed)
		timer_arm(&t->kick_timer, deadline_after(KICK_INTERVAL));
}

static int get_fpu(struct context *c, struct fpu_state *ret)
{
	struct trap_context *t = trap_context(c);
	struct report report;

	if (!t->fpu_in_mailbox)
		TRY(trap_command(t, COMMAND_SAVE_FPU, &report));
	t->fpu_in_mailbox = true;
	memcpy(ret, &t->box->fpu, fpu_size());
	memset(ret->bytes + fpu_size(), 0, sizeof(*ret) - fpu_size());
	return 0;
}

static void set_fpu(struct context *c, const struct fpu_state *state)
{
	struct trap_context *t = trap_context(c);

	memcpy(&t->box->fpu, state, fpu_size());
	t->fpu_in_mailbox = t->fpu_changed = true;
}

static bool napping(struct context *c)
{
	return trap_context(c)->box->napping;
}

static int64_t *nap_deadline(struct context *c)
{
	return &trap_context(c)->box->wait_deadline;
}

static void dooming(struct context *c)
{
	seat_send_away(trap_context(c));
}

static void destroy(struct context *c)
{
	struct trap_context *t = trap_context(c);
	bool parked = c->tid == c->stub->pid && !c->stub->killed;

	drop_permit(t);
	handoff_release(t);
	if (!parked && !c->stub->killed) {
		if (spare_thread_keep(t))
			return;
		handoff_send(t, &(struct command){ .kind = COMMAND_EXIT });
	}
	trap_context_free(t, c->stub->space, !parked);
}

const struct platform_ops trap_platform = {
	.name = "trap",
	.sentry_filter = &sentry_filter,
	.takes_parting_orders = true,
	.can_disobey = true,
	.available = trap_available,
	.start = start,
	.clone = trap_clone,
	.destroy = destroy,
	.destroy_space = trap_space_destroy,
	.run = run,
	.interrupt = interrupt,
	.abandon = abandon,
	.load_regs = load_regs,
	.get_fpu = get_fpu,
	.set_fpu = set_fpu,
	.call = call,
	.dooming = dooming,
	.stay_on_cpu = handoff_stay,
	.reaped = gate_note_death,
	.awaits = gate_awaits,
	.count_spares = spare_threads_count,
	.dismiss_spares = spare_threads_dismiss,
	.napping = napping,
	.nap_deadline = nap_deadline,
	.patch = patch_site,
	.unpatch = unpatch_range,
	.show_original = patches_show_original,
};

/* The stub's half of the hand-off. trap/handoff.c has the other half and chooses the manner. */
#include <linux/futex.h>

#include "sentry/arch/cpu.h"
#include "sentry/platform/stub/stub.h"

enum {
	SPIN_TICKS = 150000,
	YIELDS = 256,
	SWITCHES = 3, /* yields in which another thread ran */
	SWITCH_TICKS = 5000,
	SLOW_YIELD_TICKS = 1000000
};

static uint32_t turn(struct mailbox *box)
{
	return atomic_load_explicit(&box->turn, memory_order_acquire);
}

static bool worth_waiting(struct mailbox *box)
{
	return !(turn(box) & (TURN_STUB | TURN_SLOW));
}

static void spin(struct mailbox *box)
{
	for (uint64_t start = cpu_ticks(); worth_waiting(box); cpu_relax()) {
		if (cpu_ticks() - start > SPIN_TICKS) {
			box->next_flags |= REPORT_LATE;
			return;
		}
	}
}

/*
 * It lasts while the Sentry's thread moves here or waits for the gofer: once asleep, we would be
 * woken on an idle processor, and both would have to follow. A yield beside a busy process gives
 * that one a whole time slice, which the Sentry must learn.
 */
static void yield(struct mailbox *box)
{
	uint64_t start = cpu_ticks(), now = start;

	for (int i = 0, switches = 0; i < YIELDS && switches < SWITCHES && worth_waiting(box);
	     i++) {
		uint64_t before = now;

		host_call(SYS_sched_yield, 0, 0, 0, 0, 0, 0);
		now = cpu_ticks();
		switches += now - before > SWITCH_TICKS;
		if (now - start > SLOW_YIELD_TICKS) {
			box->next_flags |= REPORT_LATE;
			return;
		}
	}
}

void await_command(struct mailbox *box)
{
	for (uint32_t seen = turn(box); !(seen & TURN_STUB); seen = turn(box)) {
		if (atomic_compare_exchange_strong(&box->turn, &seen, seen | TURN_ASLEEP))
			host_call(SYS_futex, (uint64_t)&box->turn, FUTEX_WAIT, seen | TURN_ASLEEP,
				  0, 0, 0);
	}
}

static uint16_t this_cpu(void)
{
	const unsigned number_mask = 0xfff;
	uint64_t id;

	if (!STUB_CONFIG_PAGE->has_rdpid)
		return (uint16_t)cpu_number();
	__asm__ volatile("rdpid %0" : "=r"(id));
	return id & number_mask;
}

static void wait_awake(struct mailbox *box, bool afar)
{
	if (afar)
		spin(box);
	else if (box->manner != MANNER_SLEEP)
		yield(box);
}

void post_report(struct mailbox *box)
{
	uint16_t cpu = box->report.cpu = this_cpu();
	uint32_t before = atomic_exchange(&box->turn, 0);
	bool afar = box->manner == MANNER_SPIN && cpu != box->sentry_cpu;

	if (before & TURN_ASLEEP) {
		host_call(SYS_futex, (uint64_t)&box->turn, FUTEX_WAKE, 1, 0, 0, 0);
		afar = afar && (before & TURN_AFAR);
	}
	wait_awake(box, afar);
	await_command(box);
	box->sentry_cpu = box->command.cpu;
}

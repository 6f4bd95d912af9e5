/*
 * Waking an idle processor costs ten times as much as switching threads on a busy one, and spinning
 * is worth it only where it takes the processor from nobody. So there are three manners:
 *
 *   spin   in a burst of calls with a processor to spare: we move off the guest's, and both spin.
 *   yield  for rarer calls: we sleep pinned to the guest's processor, and it wakes us and yields.
 *          It never sleeps, so the host has no wake-up at which to move it elsewhere.
 *   sleep  when the processors are busy, and a yield would give a whole time slice to a stranger.
 */
#include "sentry/arch/cpu.h"
#include "sentry/host/system.h"
#include "sentry/host/thread.h"
#include "sentry/platform/trap/trap.h"

enum {
	QUICK_TICKS = 40000, /* a call this soon after the last is part of a burst */
	SPIN_TICKS = 100000,
	SLOW_SERVICE_TICKS = 500000,
	YIELD_BAN_LEAST = 10000000,
	YIELD_BAN_MOST = 600000000,
	YIELD_PROBATION = 50000000,
	PATIENCE_LEAST = 16,
	PATIENCE_MOST = 4096,
	SPINS_TO_SETTLE = 3,
	SPINS_THAT_PAY = 16,
	NOWHERE = -1,
};

/* The calling thread's own state: what it serves, and where it has asked to run. */
static _Thread_local struct trap_context *served;
static _Thread_local int pinned_on = NOWHERE, kept_off = NOWHERE;

static void move_onto(unsigned cpu)
{
	if (pinned_on != (int)cpu)
		host_run_on(0, cpu);
	pinned_on = (int)cpu;
	kept_off = NOWHERE;
}

static void move_off(unsigned cpu)
{
	if (kept_off != (int)cpu)
		host_run_off(0, cpu);
	kept_off = (int)cpu;
	pinned_on = NOWHERE;
}

static void tell_guest_to_sleep(struct sleeper *unused)
{
	if (!served)
		return;
	served->handoff.blocked = true;
	atomic_fetch_or(&served->box->turn, TURN_SLOW);
}

void handoff_release(struct trap_context *t)
{
	if (served == t)
		served = NULL;
}

/* Whatever the turn says: a stub can pass it, or die, without waking us. */
void handoff_kick(struct trap_context *t)
{
	atomic_fetch_add(&t->box->turn, TURN_KICK);
	if (t->handoff.sleeping)
		host_shared_wake(&t->box->turn);
}

void handoff_send(struct trap_context *t, const struct command *command)
{
	t->box->command = *command;
	if (atomic_exchange(&t->box->turn, TURN_STUB) & TURN_ASLEEP)
		host_shared_wake(&t->box->turn);
}

static enum manner choose_manner(const struct trap_context *t)
{
	const struct handoff *h = &t->handoff;
	unsigned busy = h->load, cpus = host_cpu_count();

	if (h->quick_calls >= MAX(h->patience, PATIENCE_LEAST) && 2 * busy <= cpus &&
	    !platform_settings.cpu_limited)
		return MANNER_SPIN;
	return busy <= cpus && h->received >= h->yield_after ? MANNER_YIELD : MANNER_SLEEP;
}

static bool our_turn(struct mailbox *box)
{
	return !(atomic_load_explicit(&box->turn, memory_order_acquire) & TURN_STUB);
}

static bool spin(struct mailbox *box, uint64_t since)
{
	for (; !our_turn(box); cpu_relax()) {
		if (cpu_ticks() - since > SPIN_TICKS)
			return false;
	}
	return true;
}

static bool sleep_for_turn(struct trap_context *t)
{
	_Atomic uint32_t *turn = &t->box->turn;

	for (uint32_t seen = *turn; seen & TURN_STUB; seen = *turn) {
		if (t->context.abandoned)
			return false;
		if (atomic_compare_exchange_strong(turn, &seen, seen | TURN_ASLEEP))
			host_shared_wait(turn, seen | TURN_ASLEEP, FOREVER);
	}
	return true;
}

static bool wait_beside_guest(struct trap_context *t, const struct command *command)
{
	struct handoff *h = &t->handoff;
	bool soon = h->quick_calls || command->kind == COMMAND_ORDERS;

	move_onto(t->context.cpu);
	/* Staying awake saves the guest a futex call. */
	if (h->manner == MANNER_YIELD && soon && !our_turn(t->box))
		host_yield();
	h->sleeping = true;
	bool passed = sleep_for_turn(t);

	h->sleeping = false;
	return passed;
}

/* Moving to another processor and back costs as much as several calls do without spinning. */
static void end_burst(struct handoff *h)
{
	unsigned patience = MAX(h->patience, PATIENCE_LEAST);

	h->quick_calls = 0;
	if (!h->spun_calls)
		return;
	patience = h->spun_calls >= SPINS_THAT_PAY ? patience / 2 : patience * 2;
	h->patience = (uint16_t)MIN(patience, (unsigned)PATIENCE_MOST);
	h->spun_calls = 0;
}

/* One slow yield may be an accident; another soon after the ban means a busy neighbour. */
static void ban_yielding(struct handoff *h, uint64_t now)
{
	bool again = h->yield_ban && now - h->yield_after < YIELD_PROBATION;

	h->yield_ban = again ? MIN(4 * h->yield_ban, (uint64_t)YIELD_BAN_MOST) : YIELD_BAN_LEAST;
	h->yield_after = now + h->yield_ban;
}

static void learn(struct handoff *h, const struct report *report, uint64_t sent)
{
	uint64_t now = cpu_ticks();
	bool spinning = h->manner == MANNER_SPIN;
	bool slow_service = h->blocked || sent - h->received > SLOW_SERVICE_TICKS;
	bool late = (report->flags & REPORT_LATE) && !slow_service;
	bool quiet = now - sent > (spinning ? SPIN_TICKS : QUICK_TICKS);
	/* The first reports of a spin are late because of our own move. */
	bool settling = spinning && h->spun_calls < SPINS_TO_SETTLE && kept_off != NOWHERE;

	h->spun_calls += spinning;
	if (h->blocked || ((late || quiet) && !settling))
		end_burst(h);
	else if (h->quick_calls < PATIENCE_MOST)
		h->quick_calls++;
	if (late && h->manner == MANNER_YIELD)
		ban_yielding(h, now);
	h->received = now;
	h->blocked = false;
}

bool handoff_exchange(struct trap_context *t, struct command *command, struct report *ret)
{
	struct handoff *h = &t->handoff;
	uint64_t sent = cpu_ticks();

	if (command->kind == COMMAND_RESUME) {
		served = t;
		sleeper_current()->before_sleep = tell_guest_to_sleep;
	}
	command->manner = h->manner = (uint8_t)choose_manner(t);
	handoff_send(t, command);
	if (h->manner == MANNER_SPIN)
		move_off(t->context.cpu);
	if ((h->manner != MANNER_SPIN || !spin(t->box, cpu_ticks())) &&
	    !wait_beside_guest(t, command))
		return false;
	*ret = t->box->report;
	atomic_signal_fence(memory_order_seq_cst); /* the copy is what is checked */
	learn(h, ret, sent);
	return true;
}

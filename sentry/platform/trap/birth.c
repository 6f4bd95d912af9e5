/*
 * Forks and threads. The parent's stub is ordered to clone. A new process proves which fork it is
 * by a token that only the parent's mailbox held, and the gate learns its pid from the host. A new
 * thread stays in its process whatever it does, so its id is only checked to belong there.
 */
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "sentry/arch/cpu.h"
#include "sentry/host/process.h"
#include "sentry/host/system.h"
#include "sentry/host/thread.h"
#include "sentry/platform/trap/gate.h"
#include "sentry/platform/trap/trap.h"
#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"

enum {
	ATTEMPTS = 8
};

#define BIRTH_POLL (20 * NS_PER_MS)

struct map_permit {
	struct permit permit;
	struct sys_args call;
};

static struct sys_args clone_call(enum clone_kind kind, const struct slot *slot)
{
	const uint64_t process = CLONE_PARENT | CLONE_FILES | SIGCHLD;
	const uint64_t thread = CLONE_THREAD | CLONE_SIGHAND | CLONE_FS | CLONE_FILES;
	uint64_t box = slot_address(slot->index);

	if (kind == CLONE_KIND_FORK)
		return (struct sys_args){ SYS_clone, { process } };
	return (struct sys_args){ SYS_clone,
				  { CLONE_VM | CLONE_CHILD_CLEARTID |
					    (kind == CLONE_KIND_THREAD ? thread : process),
				    box + SLOT_SIZE, 0, box + offsetof(struct mailbox, alive) } };
}

/* Returns the id that the parent claims. `*cloned` says whether the gate let a clone pass. */
static pid_t order_clone(struct trap_context *parent, const struct clone_order *order, bool *cloned)
{
	struct permit permit = { .pid = parent->context.stub->pid,
				 .tid = parent->context.tid,
				 .calls = &order->call,
				 .count = 1 };
	struct report report;

	memcpy(window_tail(&parent->context.window), order, sizeof(*order));
	strays_note_clone();
	gate_grant(&permit);
	int error = trap_command(parent, COMMAND_CLONE, &report);

	gate_revoke(&permit);
	*cloned = permit.cloned;
	TRY(error);
	if (report.arg[0] - 1 >= INT32_MAX)
		return reported_error(report.arg[0]);
	return permit.cloned ? (pid_t)report.arg[0] : -EIO;
}

static pid_t start_thread(struct trap_context *parent, const struct clone_order *order)
{
	struct stub *stub = parent->context.stub;
	bool cloned;
	pid_t tid = order_clone(parent, order, &cloned);

	if (cloned)
		census_note_thread(stub);
	TRY(tid);
	return !stub->dead && host_is_thread_of(stub->pid, tid) ? tid : -EAGAIN;
}

/* -EINTR: the child is lost, and a new order may do better. */
static pid_t await_token(struct trap_context *parent, struct birth *birth)
{
	while (!birth->pid) {
		int64_t deadline = clock_to_host(deadline_after(BIRTH_POLL));

		if (UNLOCKED(host_futex_wait(&birth->pid, 0, deadline)) || birth->pid)
			continue;
		if (context_lost(&parent->context))
			return -ESRCH;
		if (birth->died || !host_is_child(birth->claimed))
			return -EINTR;
	}
	pid_t pid = (pid_t)birth->pid;

	return !birth->died && !stub_find(pid) ? pid : -EINTR;
}

/*
 * Whoever showed the token of a failed birth may be mapping the mailbox file by its number, which
 * must then mean nothing else until that process is reaped.
 */
static void end_token_holder(struct stub *unborn, pid_t pid)
{
	if (!stub_find(pid))
		stub_register(unborn, pid);
	SCOPED(stub) struct stub *holder = stub_get(stub_find(pid));

	stub_kill(holder);
	stub_wait(holder);
}

static pid_t start_process(struct trap_context *parent, struct stub *stub,
			   struct clone_order *order, struct permit *map)
{
	struct birth birth = { .permit = map };
	bool cloned;

	host_random(birth.token, sizeof(birth.token));
	birth.token[0] |= 1; /* to the stub, 0 means that there is none */
	memcpy(order->token, birth.token, sizeof(order->token));
	if (!parent->context.is_template)
		strays_patrol();
	gate_expect(&birth);
	pid_t pid = order_clone(parent, order, &cloned);

	if (pid > 0) {
		birth.claimed = pid;
		pid = await_token(parent, &birth);
	}
	gate_forget(&birth);
	if (pid < 0 && map)
		gate_revoke(map);
	if (pid < 0 && birth.pid && !birth.died)
		end_token_holder(stub, (pid_t)birth.pid);
	if (pid < 0 && cloned)
		strays_suspect();
	return pid;
}

static int prepare_mapping(struct trap_context *child, struct space *space,
			   struct clone_order *order)
{
	struct map_permit *map = NEW(struct map_permit);

	if (!map)
		return -ENOMEM;
	order->map = (struct sys_args){ SYS_mmap,
					{ SLOTS_BASE, STUB_END - SLOTS_BASE, PROT_READ | PROT_WRITE,
					  MAP_SHARED | MAP_FIXED | MAP_NORESERVE,
					  (uint64_t)trap_space(space)->mailbox_fd } };
	map->call = order->map;
	map->permit = (struct permit){ .calls = &map->call, .count = 1 };
	child->permit = &map->permit;
	return 0;
}

static int space_for(struct trap_context *parent, enum clone_kind kind, struct space **ret)
{
	struct space *parents = parent->context.stub->space;
	SCOPED(space) struct space *space = NULL;

	if (kind != CLONE_KIND_FORK) {
		*ret = space_get(parents);
		return 0;
	}
	/* With its parent's slot number, a fork's inherited signal stack is its own. */
	TRY(trap_space_create(parent->slot->index, &space));
	TRY(patches_copy(&trap_space(space)->patches, &trap_space(parents)->patches));
	*ret = MOVE(space);
	return 0;
}

static pid_t give_birth(struct trap_context *parent, enum clone_kind kind,
			struct trap_context *child, struct stub *stub)
{
	struct clone_order order = { clone_call(kind, child->slot),
				     slot_address(child->slot->index) };

	child->box->alive = true;
	if (kind == CLONE_KIND_THREAD)
		return start_thread(parent, &order);
	if (kind == CLONE_KIND_FORK)
		TRY(prepare_mapping(child, stub->space, &order));
	return start_process(parent, stub, &order, child->permit);
}

/*
 * Each attempt has a mailbox of its own, and a fork a file of its own: a child that was given up
 * may still come to use them.
 */
static int attempt(struct trap_context *parent, enum clone_kind kind, struct context **ret)
{
	SCOPED(space) struct space *space = NULL;
	struct trap_context *child;

	TRY(space_for(parent, kind, &space));
	SCOPED(stub)
	struct stub *stub =
		kind == CLONE_KIND_THREAD ? stub_get(parent->context.stub) : stub_create(space);

	if (!stub)
		return -ENOMEM;
	TRY(trap_context_create(space, &child));
	pid_t tid = give_birth(parent, kind, child, stub);

	if (tid < 0) {
		if (tid == -EAGAIN || tid == -ENOMEM)
			child->box->alive = false;
		heap_free(child->permit);
		trap_context_free(child, space, true);
		return tid;
	}
	if (kind != CLONE_KIND_THREAD)
		stub_register(stub, tid);
	context_attach(&child->context, stub, tid);
	*ret = &child->context;
	return 0;
}

static int clone_anew(struct trap_context *parent, enum clone_kind kind, struct context **ret)
{
	int error = -EINTR;

	for (int i = 0; i < ATTEMPTS && error == -EINTR; i++)
		error = attempt(parent, kind, ret);
	return !error || error == -ENOMEM || error == -ESRCH ? error : -EAGAIN;
}

/* The child inherits its parent's affinity, which the hand-off may narrow to send the order. */
static int clone_placed(struct trap_context *parent, enum clone_kind kind, bool stays,
			struct context **ret)
{
	if (stays)
		seat_hold(parent);
	else
		seat_release(parent);
	TRY(clone_anew(parent, kind, ret));
	trap_context(*ret)->seating = (struct seating){ .held = parent->seating.held,
							.held_on = parent->seating.held_on };
	return 0;
}

int trap_clone(struct context *c, enum clone_kind kind, struct context **ret)
{
	struct trap_context *parent = trap_context(c);
	struct trap_context *spare = kind == CLONE_KIND_THREAD ? spare_thread_take(parent) : NULL;
	bool stays = c->in_call && (handoff_foresees_wait(parent) || kind == CLONE_KIND_SHARED);

	if (spare)
		*ret = &spare->context;
	else
		TRY(clone_placed(parent, kind, stays, ret));
	(*ret)->starts_on_cpu = stays;
	parent->handoff.cloned = cpu_ticks();
	return 0;
}

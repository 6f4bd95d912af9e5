/* Starts the trap platform: its template, with handlers and a filter, and the gate. */
#include <asm/hwcap2.h>
#include <linux/filter.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sentry/host/process.h"
#include "sentry/host/thread.h"
#include "sentry/platform/template.h"
#include "sentry/platform/trap/gate.h"
#include "sentry/platform/trap/trap.h"

#define START_POLL (50 * NS_PER_MS)

extern const struct sock_fprog stub_filter;

static int install_handlers(void)
{
	static const int signals[] = { SIGSYS, SIGSEGV, SIGBUS,          SIGILL,
				       SIGFPE, SIGTRAP, SIGNAL_INTERRUPT };
	const uint64_t has_restorer = 0x04000000; /* required, though the handler never returns */
	const struct {
		uint64_t handler, flags, restorer, mask;
	} action = { STUB_ENTRY_SIGNAL,
		     SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART | has_restorer };
	uint64_t blocked = UINT64_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		TRY(errno_result(
			syscall(SYS_rt_sigaction, signals[i], &action, NULL, sizeof(blocked))));
		blocked &= ~BIT(signals[i] - 1);
	}
	return (int)errno_result(
		syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof(blocked)));
}

static int prepare_template(int mailbox_fd)
{
	struct mailbox *box =
		mmap((void *)SLOTS_BASE, STUB_END - SLOTS_BASE, PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_FIXED | MAP_NORESERVE, mailbox_fd, 0);

	if (box == MAP_FAILED)
		return -errno;
	struct sock_fprog *filter = (struct sock_fprog *)box->window;

	filter->len = stub_filter.len;
	filter->filter =
		memcpy(filter + 1, stub_filter.filter, filter->len * sizeof(*filter->filter));
	return install_handlers();
}

static void become_template(void *argument, int error)
{
	struct trap_context *t = argument;

	error = error ?: prepare_template(trap_space(t->context.stub->space)->mailbox_fd);
	if (!error)
		__asm__ volatile("jmp *%0" : : "r"(STUB_ENTRY_START) : "memory");
	t->box->report.arg[0] = (uint64_t)error;
	t->box->turn = 0;
	host_shared_wake(&t->box->turn);
}

/*
 * Returns the listener, which lands in the table that the template shares with us. No event thread
 * runs yet to tell us if it dies.
 */
static int await_template(struct mailbox *box)
{
	const uint32_t waiting = TURN_STUB | TURN_ASLEEP;

	while (box->turn == waiting) {
		host_shared_wait(&box->turn, waiting, host_clock(CLOCK_MONOTONIC) + START_POLL);
		if (box->turn == waiting && host_dead_child() > 0)
			return -ECHILD;
	}
	return (int)box->report.arg[0];
}

static int start_template(struct trap_context *t)
{
	fpu_reset(&t->box->fpu);
	t->box->turn = TURN_STUB | TURN_ASLEEP;
	t->context.tid = TRY(template_start(become_template, t));
	stub_register(t->context.stub, t->context.tid);
	return gate_start(TRY(await_template(t->box)));
}

/* Another platform may be tried next, and must find nothing of ours. */
static void abandon_template(struct trap_context *t)
{
	SCOPED(stub) struct stub *stub = stub_get(t->context.stub);

	context_destroy(&t->context);
	stub_reap_now(stub);
}

bool trap_available(void)
{
	uint32_t action = SECCOMP_RET_USER_NOTIF;

	return (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) &&
	       syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0;
}

int trap_start(struct context **template)
{
	SCOPED(space) struct space *space = NULL;
	struct trap_context *t;

	TRY(trap_space_create(0, &space));
	SCOPED(stub) struct stub *stub = stub_create(space);

	if (!stub)
		return -ENOMEM;
	TRY(trap_context_create(space, &t));
	context_attach(&t->context, stub, 0);
	int error = start_template(t);

	if (error)
		abandon_template(t);
	else
		*template = &t->context;
	return error;
}

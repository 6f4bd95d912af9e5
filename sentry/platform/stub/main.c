/* What the stub does on each way in: a call, a fault, an interrupt or its own birth. */
#include <linux/audit.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/mman.h>

#include "sentry/platform/stub/stub.h"

enum {
	TRAPS_UNTIL_HOT = 32,
	TRAPS_UNTIL_BUSY = 64,
	WEIGHT_IF_BUSY = 8,
	X32_CALL = 1 << 30
};

static uint64_t read_gs_base(void)
{
	return __builtin_ia32_rdgsbase64();
}

static NORETURN void report_and_obey(struct mailbox *box, struct report *report, bool after_call)
{
	report->flags |= box->next_flags;
	box->next_flags = 0;
	box->regs.fs_base = __builtin_ia32_rdfsbase64();
	box->report = *report;
	post_report(box);
	obey(box, after_call);
}

/* A signal is likely to be delivered, and its frame needs the FPU's state. */
static NORETURN void report_stop(struct mailbox *box, uint8_t kind)
{
	fpu_save(box);
	report_and_obey(box, &(struct report){ .kind = kind, .flags = REPORT_FPU_SAVED }, false);
}

void on_interrupt(struct mailbox *box)
{
	report_stop(box, REPORT_INTERRUPT);
}

/* What the Sentry needs to give one guest thread's host thread to the next. */
static uint8_t prepare_handover(struct mailbox *box, const struct sys_args *call)
{
	if (call->nr == SYS_exit)
		box->cpu_time_at_exit = thread_time();
	if (call->nr != SYS_clone3 && !(call->nr == SYS_clone && (call->arg[0] & CLONE_THREAD)))
		return 0;
	fpu_save(box);
	return REPORT_FPU_SAVED;
}

static NORETURN void report_call(struct mailbox *box, uint16_t nr, uint8_t flags)
{
	struct sys_args call = regs_call(&box->regs);
	struct report report = { .kind = REPORT_CALL, .flags = flags, .nr = nr };

	call.nr = nr;
	for (size_t i = 0; i < SYSCALL_ARGS; i++)
		report.arg[i] = call.arg[i];
	report.flags |= prepare_handover(box, &call);
	prefetch_arguments(box, &call, &report);
	report_and_obey(box, &report, !(box->regs.rflags & RFLAGS_TRAP));
}

void on_call(struct mailbox *box)
{
	/* As on Linux, the upper half of the number is ignored. */
	uint32_t nr = (uint32_t)box->regs.orig_rax;

	box->regs.cs = USER_CS;
	box->regs.ss = USER_SS;
	switch (box->regs.rflags & RFLAGS_TRAP ? ANSWER_NONE : answer_locally(box)) {
	case ANSWER_GIVEN:
		if (!(box->next_flags & REPORT_HOT_SITE))
			leave_after_call(box);
		on_interrupt(box);
	case ANSWER_GIVEN_SIGNAL_DUE:
		on_interrupt(box);
	case ANSWER_CUT_SHORT:
		report_call(box, (uint16_t)nr, REPORT_CUT_SHORT);
	default:
		report_call(box, nr < REPORT_FOREIGN_CALL ? (uint16_t)nr : REPORT_FOREIGN_CALL, 0);
	}
}

static void frame_registers(const ucontext_t *frame, struct regs *regs)
{
	const uint64_t *saved = (const uint64_t *)frame->uc_mcontext.gregs;

	regs->r15 = saved[REG_R15];
	regs->r14 = saved[REG_R14];
	regs->r13 = saved[REG_R13];
	regs->r12 = saved[REG_R12];
	regs->rbp = saved[REG_RBP];
	regs->rbx = saved[REG_RBX];
	regs->r11 = saved[REG_R11];
	regs->r10 = saved[REG_R10];
	regs->r9 = saved[REG_R9];
	regs->r8 = saved[REG_R8];
	regs->rax = saved[REG_RAX];
	regs->rcx = saved[REG_RCX];
	regs->rdx = saved[REG_RDX];
	regs->rsi = saved[REG_RSI];
	regs->rdi = saved[REG_RDI];
	regs->orig_rax = saved[REG_RAX];
	regs->rip = saved[REG_RIP];
	regs->cs = (uint16_t)saved[REG_CSGSFS];
	regs->rflags = saved[REG_EFL];
	regs->rsp = saved[REG_RSP];
	regs->ss = USER_SS;
}

static bool between(uint64_t address, const char *begin, const char *end)
{
	return address >= (uint64_t)begin && address < (uint64_t)end;
}

static NORETURN void report_fault(struct mailbox *box, const siginfo_t *info,
				  const ucontext_t *frame)
{
	box->fault = (struct fault){
		.signal = info->si_signo,
		.code = info->si_code,
		.address = (uint64_t)info->si_addr,
		.trap_number = (uint64_t)frame->uc_mcontext.gregs[REG_TRAPNO],
		.error_code = (uint64_t)frame->uc_mcontext.gregs[REG_ERR],
	};
	report_stop(box, REPORT_FAULT);
}

static NORETURN void on_signal_in_stub(struct mailbox *box, const siginfo_t *info,
				       const ucontext_t *frame)
{
	struct regs regs;

	frame_registers(frame, &regs);
	if (info->si_signo == SIGTRAP) {
		regs.rflags &= ~(uint64_t)RFLAGS_TRAP; /* the guest stepped into a patched call */
	} else if (info->si_signo != SIGUSR1) {
		if (!between(regs.rip, guest_access_begin, guest_access_end))
			report_fault(box, info, frame); /* registers that cannot be loaded */
		regs.rip = (uint64_t)guest_access_failed;
	} else if (between(regs.rip, leave_begin, leave_end)) {
		leave_exactly(box);
	} else if (between(regs.rip, futex_begin, futex_end)) {
		regs.rip = (uint64_t)futex_interrupted;
	}
	resume_frame(&regs);
}

/* The first patch costs as much as dozens of traps, and each later one as much as four. */
static void count_trap(struct mailbox *box, uint64_t site)
{
	uint8_t *traps = &box->site_traps[(site ^ site >> 8) % SITE_COUNTERS];
	bool was_cold = *traps < TRAPS_UNTIL_HOT, busy = box->traps == TRAPS_UNTIL_BUSY;

	box->traps += !busy;
	/* The counter wraps, so a site that cannot be patched is named only now and then. */
	*traps = (uint8_t)(*traps + (was_cold && busy ? WEIGHT_IF_BUSY : 1));
	if (was_cold && *traps >= TRAPS_UNTIL_HOT) {
		box->hot_site = site;
		box->next_flags |= REPORT_HOT_SITE;
	}
}

void on_signal(int signal, const siginfo_t *info, const ucontext_t *frame)
{
	struct mailbox *box = (struct mailbox *)ALIGN_DOWN((uint64_t)frame, SLOT_SIZE);
	uint64_t rip = (uint64_t)frame->uc_mcontext.gregs[REG_RIP];

	fpu_load(frame->uc_mcontext.fpregs);
	if (rip - STUB_CODE < STUB_TEXT_SIZE)
		on_signal_in_stub(box, info, frame);
	frame_registers(frame, &box->regs);
	box->regs.gs_base = read_gs_base() == (uint64_t)box ? 0 : read_gs_base();
	if (signal == SIGUSR1)
		leave_exactly(box);
	if (signal != SIGSYS)
		report_fault(box, info, frame);
	if (info->si_arch != AUDIT_ARCH_X86_64) {
		box->regs.orig_rax |= X32_CALL;
		report_and_obey(box, &(struct report){ .nr = REPORT_FOREIGN_CALL }, false);
	}
	count_trap(box, rip - SYSCALL_LENGTH);
	on_call(box);
}

static long hide_mailboxes_from_children(void)
{
	return host_call(SYS_madvise, SLOTS_BASE, STUB_END - SLOTS_BASE, MADV_DONTFORK, 0, 0, 0);
}

static long settle_in(struct mailbox *box)
{
	stack_t stack = { (char *)box + SLOT_SIZE - SLOT_STACK_SIZE, 0, SLOT_STACK_SIZE };

	box->self = (uint64_t)box;
	return host_call(SYS_sigaltstack, (uint64_t)&stack, 0, 0, 0, 0, 0);
}

void on_birth(struct mailbox *box, bool forked)
{
	if (forked && hide_mailboxes_from_children())
		host_call(SYS_exit, 1, 0, 0, 0, 0, 0);
	settle_in(box); /* refused only to a fork that has this stack already, and runs on it */
	await_command(box);
	obey(box, false);
}

/*
 * The template is a fork of the Sentry, and gives up all of its memory here. It then installs the
 * filter that lies in its window, and reports the listener.
 */
void on_start(struct mailbox *box)
{
	long result = host_call(SYS_munmap, 0, STUB_BASE, 0, 0, 0, 0);

	if (!result)
		result = host_call(SYS_munmap, STUB_END, USER_SPACE_END - STUB_END, 0, 0, 0, 0);
	__builtin_ia32_wrfsbase64(0);
	fpu_load(&box->fpu);
	long unsettled = settle_in(box);

	result = result ?: unsettled ?: hide_mailboxes_from_children();
	if (!result)
		result =
			host_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				  SECCOMP_FILTER_FLAG_NEW_LISTENER, (uint64_t)box->window, 0, 0, 0);
	report_and_obey(box, &(struct report){ .kind = REPORT_DONE, .arg = { (uint64_t)result } },
			false);
}

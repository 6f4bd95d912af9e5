/* The Sentry's commands. */
#include <sys/mman.h>
#include <time.h>

#include "sentry/platform/stub/stub.h"

void fpu_save(struct mailbox *box)
{
	uint32_t features = (uint32_t)STUB_CONFIG_PAGE->fpu_features;

	__asm__ volatile("xsave64 %0" : "+m"(box->fpu) : "a"(features), "d"(0));
}

void fpu_load(const void *state)
{
	uint32_t features = (uint32_t)STUB_CONFIG_PAGE->fpu_features;

	__asm__ volatile("xrstor64 (%0)" : : "r"(state), "a"(features), "d"(0) : "memory");
}

static bool apply_results(struct mailbox *box, const struct command *command)
{
	bool applied = true;

	for (size_t at = command->results_start; at < command->results_end;) {
		const struct result *result = (const struct result *)(box->window + at);

		applied &= guest_copy((void *)result->address, result + 1, result->length) == 0;
		at += sizeof(*result) + window_after(result->length);
	}
	return applied;
}

long thread_time(void)
{
	struct timespec time = { 0 };

	host_call(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, (uint64_t)&time, 0, 0, 0, 0);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* The last page is never skipped: it tells if the range goes beyond the end of a file. */
static long touch(const struct mailbox *box, uint64_t start, uint64_t end, bool write)
{
	for (; end - start > TOUCH_PIECE; start += TOUCH_PIECE) {
		if (box->page.hurried)
			return guest_touch((void *)(end - 1), 1, write);
		if (guest_touch((void *)start, TOUCH_PIECE, write) < 0)
			return -EFAULT;
	}
	return guest_touch((void *)start, end - start, write);
}

static long carry_out(struct mailbox *box, const struct sys_args *order)
{
	const uint64_t *arg = order->arg;

	switch (order->nr) {
	case ORDER_ZERO:
		return guest_zero((void *)arg[0], arg[1]);
	case ORDER_TOUCH:
		return touch(box, arg[0], arg[0] + arg[1], arg[2]);
	case ORDER_FETCH:
		return guest_copy(box->window + arg[2], (const void *)arg[0], arg[1]);
	case ORDER_STORE:
		return guest_copy((void *)arg[0], box->window + arg[2], arg[1]);
	case ORDER_EXCHANGE:
		return guest_exchange((void *)arg[0], (uint32_t)arg[1], (uint32_t)arg[2]);
	case ORDER_THREAD_TIME:
		return thread_time();
	case SYS_madvise:
		return call_at(arg[2] == MADV_DONTNEED ? STUB_BYPASS_DISCARD : STUB_BYPASS_LAYOUT,
			       order);
	default:
		return call_at(STUB_BYPASS_LAYOUT, order);
	}
}

static NORETURN void resume(struct mailbox *box, const struct command *command, bool after_call,
			    bool applied)
{
	struct regs *regs = &box->regs;

	if (command->flags & COMMAND_LOAD_REGS) {
		__builtin_ia32_wrfsbase64(regs->fs_base);
		__builtin_ia32_wrgsbase64(regs->gs_base ? regs->gs_base : (uint64_t)box);
		leave_exactly(box);
	}
	if (command->flags & COMMAND_SET_RESULT)
		regs->rax = (uint64_t)(applied ? command->result : -EFAULT);
	if (after_call)
		leave_after_call(box);
	leave_exactly(box);
}

void obey(struct mailbox *box, bool after_call)
{
	for (bool applied = true;; post_report(box)) {
		const struct command command = box->command;
		const struct sys_args *orders =
			(const struct sys_args *)(box->window + command.results_end);
		size_t done = 0;
		long result = 0;

		box->manner = command.manner;
		applied &= apply_results(box, &command);
		if (command.flags & COMMAND_LOAD_FPU) {
			fpu_load(&box->fpu);
			box->wait_deadline = 0; /* a handler is to run, which ends the wait */
		}
		switch (command.kind) {
		case COMMAND_RESUME:
		case COMMAND_ORDERS:
			while (done < command.order_count &&
			       (result = carry_out(box, &orders[done])) >= 0)
				done++;
			if (command.kind == COMMAND_RESUME && result >= 0)
				resume(box, &command, after_call, applied);
			break;
		case COMMAND_SAVE_FPU:
			fpu_save(box);
			break;
		case COMMAND_CLONE:
			result = clone_as_ordered((const struct clone_order *)orders);
			break;
		default:
			host_call(SYS_exit, 0, 0, 0, 0, 0, 0);
		}
		box->report =
			(struct report){ .kind = REPORT_DONE, .arg = { (uint64_t)result, done } };
	}
}

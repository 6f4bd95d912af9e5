/* Acting on a signal: the default actions, the way into a handler and the way back. */
#include "sentry/kernel/internal.h"

#include "sentry/arch/sigframe.h"
#include "sentry/kernel/copy.h"
#include "sentry/kernel/ptrace.h"

static const struct abi_siginfo bad_frame = { .signo = SIGSEGV, .code = SI_KERNEL };

static bool within(const struct abi_stack *stack, uint64_t sp)
{
	return sp > stack->base && sp - stack->base <= stack->size;
}

static bool on_altstack(const struct task *t, uint64_t sp)
{
	return !(t->altstack.flags & ABI_SS_AUTODISARM) && within(&t->altstack, sp);
}

struct abi_stack signal_altstack(struct task *t)
{
	struct abi_stack stack = t->altstack;

	stack.flags &= ABI_SS_AUTODISARM;
	if (!stack.size)
		stack.flags |= SS_DISABLE;
	else if (on_altstack(t, context_regs(t->context)->rsp))
		stack.flags |= SS_ONSTACK;
	return stack;
}

int signal_set_altstack(struct task *t, const struct abi_stack *stack)
{
	uint32_t mode = stack->flags & ~ABI_SS_AUTODISARM;

	if (t->altstack.size && on_altstack(t, context_regs(t->context)->rsp))
		return -EPERM;
	if (mode && mode != SS_DISABLE && mode != SS_ONSTACK)
		return -EINVAL;
	if (mode == SS_DISABLE)
		t->altstack = (struct abi_stack){ .flags = stack->flags };
	else if (stack->size >= ABI_MINSIGSTKSZ)
		t->altstack = (struct abi_stack){ stack->base, stack->flags, .size = stack->size };
	else
		return -ENOMEM;
	return 0;
}

static struct sigframe frame_for(const struct task *t, const struct abi_sigaction *action,
				 const struct abi_siginfo *info)
{
	return (struct sigframe){
		.restorer = action->restorer,
		.stack = t->altstack,
		.context.error_code = t->last_fault.error_code,
		.context.trap_number = t->last_fault.trap_number,
		.context.fault_address = t->last_fault.address,
		.mask = t->restore_mask ? t->saved_mask : signal_mask(t),
		.info = *info,
	};
}

/* Stores the frame on the stack that the handler is to use, and gives its address. */
static int push_frame(struct task *t, const struct abi_sigaction *action,
		      const struct abi_siginfo *info, struct fpu_state *fpu, uint64_t *ret)
{
	struct sigframe frame = frame_for(t, action, info);
	struct regs *regs = context_regs(t->context);
	uint64_t top = regs->rsp - RED_ZONE;
	bool nested = on_altstack(t, regs->rsp);
	bool entering = (action->flags & SA_ONSTACK) && t->altstack.size && !on_altstack(t, top);
	struct sigframe_image image;

	if (!(action->flags & ABI_SA_RESTORER))
		return -EFAULT;
	task_end_interrupted_call(t, regs, action->flags & SA_RESTART);
	sigframe_build(&frame, regs, fpu, entering ? t->altstack.base + t->altstack.size : top,
		       &image);
	if ((nested || entering) && !within(&t->altstack, image.address))
		return -EFAULT;
	*ret = image.address;
	return copy_out(t, GPTR(image.address), image.bytes, image.len);
}

static int enter_handler(struct task *t, const struct abi_sigaction *action,
			 const struct abi_siginfo *info)
{
	uint64_t own = action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(info->signo);
	struct fpu_state fpu;
	uint64_t address;

	TRY(context_get_fpu(t->context, &fpu));
	TRY(push_frame(t, action, info, &fpu, &address));
	sigframe_enter(context_regs(t->context), address, action->handler, info->signo);
	fpu_reset(&fpu);
	context_set_fpu(t->context, &fpu);
	if (t->altstack.flags & ABI_SS_AUTODISARM)
		t->altstack = (struct abi_stack){ .flags = SS_DISABLE };
	t->restore_mask = false;
	signal_set_mask(t, signal_mask(t) | action->mask | own);
	return 0;
}

static void run_handler(struct task *t, const struct abi_siginfo *info)
{
	struct abi_sigaction *slot = signal_action(t->process, info->signo);
	const struct abi_sigaction action = *slot;
	int error;

	if (action.flags & SA_RESETHAND)
		slot->handler = ABI_SIG_DFL;
	error = enter_handler(t, &action, info);
	if (!error || t->killed)
		return;
	if (error == -ESRCH)
		process_exit(t->process, SIGKILL);
	else if (info->signo == SIGSEGV)
		signal_force_fatal(t, SIGSEGV);
	else
		signal_force(t, &bad_frame);
}

static void take_default_action(struct task *t, const struct abi_siginfo *info)
{
	struct process *p = t->process;
	int signal = info->signo;

	if (p->unkillable && !(SIGNAL_BIT(signal) & SIGNALS_UNBLOCKABLE))
		return;
	if (signal_dumps_core(t, signal))
		process_dump_core(t, info);
	else if (!(SIGNAL_BIT(signal) & SIGNALS_STOP))
		process_exit(p, signal);
	else if (signal == SIGSTOP || !pgroup_orphaned(p->group))
		process_begin_stop(p, signal);
}

void signal_act(struct task *t, const struct abi_siginfo *info)
{
	if (signal_action_ignores(t->process, info->signo))
		return;
	if (signal_action(t->process, info->signo)->handler == ABI_SIG_DFL)
		take_default_action(t, info);
	else
		run_handler(t, info);
}

bool signal_deliver_next(struct task *t)
{
	struct abi_siginfo info;

	if (!signal_dequeue(t, ~signal_mask(t), &info))
		return false;
	if (!t->ptrace || ptrace_filter_signal(t, &info))
		signal_act(t, &info);
	return true;
}

/* `image` holds what was read with the frame, which is nearly always where the state is. */
static int restore_fpu(struct task *t, uint64_t address, struct sigframe_image *image)
{
	uint8_t *bytes = image->bytes + (sigframe_fpu_address(image->address) - image->address);
	size_t len = sigframe_fpu_size();
	struct fpu_state fpu;

	if (address && (address != sigframe_fpu_address(image->address) || !image->len) &&
	    copy_in(t, bytes, GPTR(address), len) < 0) {
		len = FPU_LEGACY_SIZE;
		TRY(copy_in(t, bytes, GPTR(address), len));
	}
	if (!address)
		fpu_reset(&fpu);
	else if (!sigframe_restore_fpu(bytes, len, &fpu))
		return -EFAULT;
	context_set_fpu(t->context, &fpu);
	return 0;
}

static int pop_frame(struct task *t)
{
	struct sigframe_image image;
	struct sigframe frame;

	image.address = sigframe_address(context_regs(t->context));
	image.len = sigframe_fpu_address(image.address) - image.address + sigframe_fpu_size();
	if (copy_in(t, image.bytes, GPTR(image.address), image.len) < 0) {
		image.len = 0;
		TRY(copy_in(t, image.bytes, GPTR(image.address), offsetof(struct sigframe, info)));
	}
	memcpy(&frame, image.bytes, sizeof(frame));
	signal_set_mask(t, frame.mask);
	sigframe_restore(&frame, context_regs(t->context));
	IGNORE(signal_set_altstack(t, &frame.stack));
	return restore_fpu(t, frame.context.fpu, &image);
}

long signal_return(struct task *t)
{
	if (pop_frame(t) < 0) {
		signal_force(t, &bad_frame);
		return 0;
	}
	t->regs_replaced = true;
	return (long)context_regs(t->context)->rax;
}

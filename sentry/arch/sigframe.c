#include "sentry/arch/sigframe.h"

enum {
	UC_FP_XSTATE = 1,
	UC_SIGCONTEXT_SS = 2,
	UC_STRICT_RESTORE_SS = 4,
	XSTATE_MAGIC_FIRST = 0x46505853,
	XSTATE_MAGIC_LAST = 0x46505845,
	XSTATE_ALIGNMENT = 64,
	FEATURES_LEGACY = 3, /* x87 and SSE */
	RFLAGS_DIRECTION = 0x400,
	RFLAGS_RESUME = 0x10000,
	/* On entry to a function, the stack is one word short of 16-byte alignment. */
	FRAME_TO_FPU = ALIGN_UP(SIGFRAME_SIZE, 16) + 8,
};

/* The end of the legacy area, which the processor leaves to software. It describes the rest. */
struct xstate_note {
	uint32_t magic, extended_size;
	uint64_t features;
	uint32_t size, pad[7];
};

#define NOTE_OFFSET (FPU_LEGACY_SIZE - sizeof(struct xstate_note))

#define COPY_REGISTERS(to, from)                                                                   \
	((to)->r8 = (from)->r8, (to)->r9 = (from)->r9, (to)->r10 = (from)->r10,                    \
	 (to)->r11 = (from)->r11, (to)->r12 = (from)->r12, (to)->r13 = (from)->r13,                \
	 (to)->r14 = (from)->r14, (to)->r15 = (from)->r15, (to)->rdi = (from)->rdi,                \
	 (to)->rsi = (from)->rsi, (to)->rbp = (from)->rbp, (to)->rbx = (from)->rbx,                \
	 (to)->rdx = (from)->rdx, (to)->rax = (from)->rax, (to)->rcx = (from)->rcx,                \
	 (to)->rsp = (from)->rsp, (to)->rip = (from)->rip)

size_t sigframe_fpu_size(void)
{
	return fpu_size() + sizeof(uint32_t);
}

uint64_t sigframe_fpu_address(uint64_t address)
{
	return address + FRAME_TO_FPU;
}

uint64_t sigframe_address(const struct regs *regs)
{
	return regs->rsp - sizeof(uint64_t);
}

static void save_fpu(uint8_t *bytes, const struct fpu_state *fpu)
{
	const uint32_t last = XSTATE_MAGIC_LAST;
	const struct xstate_note note = {
		.magic = XSTATE_MAGIC_FIRST,
		.extended_size = (uint32_t)sigframe_fpu_size(),
		.features = fpu_features(),
		.size = (uint32_t)fpu_size(),
	};

	memcpy(bytes, fpu->bytes, note.size);
	memcpy(bytes + NOTE_OFFSET, &note, sizeof(note));
	memcpy(bytes + note.size, &last, sizeof(last));
	/* So that a handler which edits the legacy area alone is heeded. */
	bytes[FPU_LEGACY_SIZE] |= FEATURES_LEGACY;
}

void sigframe_build(struct sigframe *frame, const struct regs *regs, const struct fpu_state *fpu,
		    uint64_t top, struct sigframe_image *ret)
{
	struct sigcontext_abi *context = &frame->context;

	COPY_REGISTERS(context, regs);
	context->rflags = regs->rflags;
	context->cs = USER_CS;
	context->ss = USER_SS;
	context->old_mask = frame->mask;
	context->fpu = ALIGN_DOWN(top - sigframe_fpu_size(), XSTATE_ALIGNMENT);
	frame->flags = UC_FP_XSTATE | UC_SIGCONTEXT_SS | UC_STRICT_RESTORE_SS;

	ret->address = context->fpu - FRAME_TO_FPU;
	ret->len = FRAME_TO_FPU + sigframe_fpu_size();
	memcpy(ret->bytes, frame, sizeof(*frame));
	memset(ret->bytes + sizeof(*frame), 0, FRAME_TO_FPU - sizeof(*frame));
	save_fpu(ret->bytes + FRAME_TO_FPU, fpu);
}

void sigframe_enter(struct regs *regs, uint64_t address, uint64_t handler, int signal)
{
	regs->rdi = (uint64_t)signal;
	regs->rsi = address + offsetof(struct sigframe, info);
	regs->rdx = address + offsetof(struct sigframe, flags);
	regs->rax = 0;
	regs->rsp = address;
	regs->rip = handler;
	regs->rflags &= ~(uint64_t)(RFLAGS_DIRECTION | RFLAGS_RESUME | RFLAGS_TRAP);
	regs->orig_rax = UINT64_MAX;
}

void sigframe_restore(const struct sigframe *frame, struct regs *regs)
{
	COPY_REGISTERS(regs, &frame->context);
	regs->rflags &= ~(uint64_t)RFLAGS_USER;
	regs->rflags |= frame->context.rflags & RFLAGS_USER;
	regs->orig_rax = UINT64_MAX;
}

/* Whether the note tells of an XSAVE area that is all there. */
static bool extended(const struct xstate_note *note, const uint8_t *bytes, size_t len)
{
	uint32_t last;

	if (note->magic != XSTATE_MAGIC_FIRST || note->size < FPU_LEGACY_SIZE + FPU_HEADER_SIZE ||
	    note->size > len - sizeof(last) || note->size > note->extended_size)
		return false;
	memcpy(&last, bytes + note->size, sizeof(last));
	return last == XSTATE_MAGIC_LAST;
}

bool sigframe_restore_fpu(const uint8_t *bytes, size_t len, struct fpu_state *ret)
{
	struct xstate_note note;
	uint64_t present = FEATURES_LEGACY;

	if (len < FPU_LEGACY_SIZE)
		return false;
	memcpy(&note, bytes + NOTE_OFFSET, sizeof(note));
	fpu_reset(ret);
	memcpy(ret->bytes, bytes, NOTE_OFFSET);
	if (extended(&note, bytes, len)) {
		memcpy(ret->bytes + FPU_LEGACY_SIZE, bytes + FPU_LEGACY_SIZE,
		       note.size - FPU_LEGACY_SIZE);
		memcpy(&present, bytes + FPU_LEGACY_SIZE, sizeof(present));
		present &= note.features;
	}
	memcpy(ret->bytes + FPU_LEGACY_SIZE, &present, sizeof(present));
	return fpu_valid(ret);
}

/* The frame that a signal handler finds on its stack, built and taken apart as plain bytes. */
#pragma once

#include "sentry/abi/signal.h"
#include "sentry/arch/fpu.h"
#include "sentry/arch/regs.h"

enum {
	RED_ZONE = 128,
	SIGFRAME_SIZE = 440,
	/* The frame, its alignment, the FPU state and the word that closes it. */
	SIGFRAME_IMAGE_MAX = SIGFRAME_SIZE + 16 + FPU_STATE_MAX + 4,
};

struct sigcontext_abi {
	uint64_t r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp;
	uint64_t rip, rflags;
	uint16_t cs, gs, fs, ss;
	uint64_t error_code, trap_number, old_mask, fault_address, fpu, reserved[8];
};

struct sigframe {
	uint64_t restorer;
	uint64_t flags, link;
	struct abi_stack stack;
	struct sigcontext_abi context;
	uint64_t mask;
	struct abi_siginfo info;
};
_Static_assert(sizeof(struct sigframe) == SIGFRAME_SIZE, "Linux x86-64 layout");

/* The bytes to be stored at `address`: the frame, and the FPU state above it. */
struct sigframe_image {
	uint64_t address;
	size_t len;
	uint8_t bytes[SIGFRAME_IMAGE_MAX];
};

/*
 * Saves the registers and the FPU in a frame below `top`. The caller has set the rest of `frame`:
 * the restorer, the stack, the mask, the siginfo and the last fault.
 */
void sigframe_build(struct sigframe *frame, const struct regs *regs, const struct fpu_state *fpu,
		    uint64_t top, struct sigframe_image *ret);

/* Points the registers at a handler, with the frame at `address`. */
void sigframe_enter(struct regs *regs, uint64_t address, uint64_t handler, int signal);

/* Where the frame is, once the handler has returned to its restorer. */
uint64_t sigframe_address(const struct regs *regs);

/* Where `fpu` points if the frame at `address` is as we built it. */
uint64_t sigframe_fpu_address(uint64_t address);

/* How many bytes a frame's FPU state may take. */
size_t sigframe_fpu_size(void);

void sigframe_restore(const struct sigframe *frame, struct regs *regs);

/* `len` is sigframe_fpu_size(), or less if no more could be read. False if it is not loadable. */
MUST_USE bool sigframe_restore_fpu(const uint8_t *bytes, size_t len, struct fpu_state *ret);

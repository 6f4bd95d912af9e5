/*
 * Recognising a call site, and the machine code that replaces it. Pure functions of bytes.
 *
 * A jump takes five bytes and `syscall` has two, so a neighbour moves into the trampoline:
 *
 *   the one before, if it is long enough by itself. The `syscall` stays, and is still right for
 *   whatever jumps straight to it.
 *
 *   the one after. Something may jump or return to it, into the middle of our jump; so the
 *   trampoline is placed such that the byte there faults, and the fault is steered to the copy.
 */
#pragma once

#include "lib/base.h"

enum {
	JUMP_LENGTH = 5,
	TRAMPOLINE_SIZE = 32,
	SITE_LOOK_BEHIND = 12,
	SITE_LOOK_AHEAD = 8, /* with the `syscall` */
	FAULTING_OPCODE = 0x60,
};

struct site {
	uint64_t call; /* the `syscall` instruction */
	uint64_t trampoline;
	uint8_t before, after; /* the moved neighbour's length; one of them is 0 */
	uint8_t original[JUMP_LENGTH];
	bool active;
};

/* `code` has the `syscall` at SITE_LOOK_BEHIND. Sets `before`, `after` and `original`. */
bool site_recognise(struct site *site, const uint8_t *code, uint32_t nr);

static inline uint64_t site_start(const struct site *site)
{
	return site->call - site->before;
}

bool site_can_use(const struct site *site, uint64_t trampoline);
void site_write_jump(const struct site *site, uint8_t jump[JUMP_LENGTH]);
void site_write_trampoline(const struct site *site, const uint8_t *code,
			   uint8_t trampoline[TRAMPOLINE_SIZE]);

/* Where the moved neighbour after the call lies in the trampoline. */
uint64_t site_continuation(const struct site *site);

/* The guest's own address that stands for an instruction of the trampoline. */
uint64_t site_original_address(const struct site *site, uint64_t address);

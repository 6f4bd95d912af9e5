/* Floating-point and vector state, in XSAVE's standard layout. */
#pragma once

#include "lib/base.h"

/* Room for every component up to AVX-512 and protection keys. Tiles are never enabled. */
enum {
	FPU_STATE_MAX = 2752,
	FPU_LEGACY_SIZE = 512,
	FPU_HEADER_SIZE = 64
};

struct fpu_state {
	_Alignas(64) uint8_t bytes[FPU_STATE_MAX];
};

/* The components in use on this processor, and how many bytes they take. */
uint64_t fpu_features(void);
size_t fpu_size(void);

/* The state that a new program or a signal handler starts with. */
void fpu_reset(struct fpu_state *state);

/* False if loading it would fault. */
bool fpu_valid(const struct fpu_state *state);

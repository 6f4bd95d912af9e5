#include "sentry/arch/fpu.h"

#include <cpuid.h>

enum {
	XSAVE_LEAF = 0xd,
	FEATURES_LEGACY = 0x3,  /* x87 and SSE */
	FEATURES_KNOWN = 0x2ff, /* those, AVX, MPX, AVX-512 and protection keys */
	CONTROL_WORD_AT = 0,
	MXCSR_AT = 24,
	CONTROL_WORD_INITIAL = 0x37f,
	MXCSR_INITIAL = 0x1f80,
	MXCSR_VALID = 0xffff,
};

uint64_t fpu_features(void)
{
	uint32_t low, high;

	__asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
	return low & FEATURES_KNOWN;
}

/* Asked once: under a hypervisor each CPUID is an exit. */
size_t fpu_size(void)
{
	static size_t size;

	if (size)
		return size;
	size = FPU_LEGACY_SIZE + FPU_HEADER_SIZE;
	if (fpu_features() > FEATURES_LEGACY) {
		unsigned last = 63 - (unsigned)__builtin_clzll(fpu_features());
		unsigned length, offset, unused_c, unused_d;

		__cpuid_count(XSAVE_LEAF, last, length, offset, unused_c, unused_d);
		size = offset + length;
	}
	BUG_ON(size > FPU_STATE_MAX);
	return size;
}

void fpu_reset(struct fpu_state *state)
{
	const uint16_t control_word = CONTROL_WORD_INITIAL;
	const uint32_t mxcsr = MXCSR_INITIAL;
	const uint64_t present = FEATURES_LEGACY;

	memset(state, 0, sizeof(*state));
	memcpy(state->bytes + CONTROL_WORD_AT, &control_word, sizeof(control_word));
	memcpy(state->bytes + MXCSR_AT, &mxcsr, sizeof(mxcsr));
	memcpy(state->bytes + FPU_LEGACY_SIZE, &present, sizeof(present));
}

bool fpu_valid(const struct fpu_state *state)
{
	uint64_t header[FPU_HEADER_SIZE / sizeof(uint64_t)];
	uint32_t mxcsr;

	memcpy(header, state->bytes + FPU_LEGACY_SIZE, sizeof(header));
	memcpy(&mxcsr, state->bytes + MXCSR_AT, sizeof(mxcsr));
	for (size_t i = 1; i < ARRAY_SIZE(header); i++) {
		if (header[i])
			return false;
	}
	return !(header[0] & ~fpu_features()) && !(mxcsr & ~(uint32_t)MXCSR_VALID);
}

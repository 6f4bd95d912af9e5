/*
 * redoubt-faulty is redoubt with the files of this folder linked around some of the Sentry's
 * functions. No source of the product knows of them. They report in the log, a line each:
 *
 *   sentry fails CHAIN     a call was made to fail
 *   sentry upsets CHAIN    the same, in a way that the guest must not notice
 *   sentry breaks 1        the same, in a way that must stop the Sentry
 *   sentry holds CHAIN     what this call gave has outlived the container
 *   sentry hangs           a job has outlived it
 *   sentry ends            it exits on purpose
 *
 * A chain is the return addresses, innermost first, as offsets in the program.
 */
#pragma once

#include "lib/base.h"

enum {
	CHAIN_LENGTH = 14
};

struct chain {
	uint32_t at[CHAIN_LENGTH]; /* 0 after the last */
};

/* For a wrapper: the chain that called it. */
#define CALLERS() chain_from(__builtin_frame_address(0))
struct chain chain_from(void *const *frame);

/* `chain` may be NULL. */
void report(const char *what, const struct chain *chain);

/* Begins the definition of what the linker puts in the place of a function. */
#define WRAP(type, name, ...)                                                                      \
	type __real_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__)

/* True the first time that any Sentry asks about this chain, and this `way` to fail it. */
bool ledger_claim(const struct chain *chain, int way);
void ledger_close(void);

extern bool refuse_threads;

/* Each returns what it is given, which may be NULL or an error. */
void *hold_block(void *block, const struct chain *chain);
int hold_fd(int fd, const struct chain *chain);
void release_block(const void *block);
void report_held(void);

/*
 * How a process's host surface is written down.
 *
 * Each NAME_rules.c defines `host_rules`. The build compiles it with libseccomp into the program
 * NAME_filter, and prints it into the security manual. A call that matches no row kills the
 * process.
 */
#pragma once

#include <seccomp.h>
#include <sys/syscall.h>

#include "lib/base.h"

enum {
	RULE_CONDITIONS = 4
};

enum rule_verdict {
	RULE_ALLOW,
	RULE_GATED,  /* held until the Sentry's gate lets it continue */
	RULE_SIGNAL, /* a message to the gate, which the host never runs */
	RULE_REFUSE, /* fails with ENOSYS; for calls that the C library can do without */
	RULE_BYPASS, /* as RULE_GATED, unless it is made at its `bypass` */
};

struct host_rule {
	int nr;
	const char *why;
	struct scmp_arg_cmp only[RULE_CONDITIONS]; /* all must hold */
	enum rule_verdict verdict;
	/*
	 * The address of a `syscall` instruction in the block of code. There the call is allowed,
	 * if its first two arguments are an address and a length of under 4 GiB that end below
	 * the 4 GiB in which that block lies.
	 */
	uint64_t bypass;
};

#define ARG_IS(index, value)                                                                       \
	{                                                                                          \
		index, SCMP_CMP_EQ, (scmp_datum_t)(value), 0                                       \
	}
#define ARG_MASKED(index, mask, value)                                                             \
	{                                                                                          \
		index, SCMP_CMP_MASKED_EQ, (scmp_datum_t)(mask), (scmp_datum_t)(value)             \
	}
/* For an int argument, whose upper half the kernel ignores. */
#define INT_IS(index, value) ARG_MASKED(index, UINT32_MAX, (uint32_t)(value))
/* No bit outside `bits` is set. */
#define ARG_WITHIN(index, bits) ARG_MASKED(index, ~(uint64_t)(bits), 0)

struct host_rules {
	const struct host_rule *rows;
	size_t count;
	/* If not 0: calls made from outside this aligned block of code raise SIGSYS instead. */
	uint64_t code_base, code_size;
};

extern const struct host_rules host_rules;

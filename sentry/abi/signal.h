/* Linux's layouts for signals. A set of signals is a uint64_t, with signal n in bit n - 1. */
#pragma once

#include <signal.h>

#include "lib/base.h"

enum {
	SIGNAL_REALTIME = 32, /* the first that queues */
	SIGNAL_MAX = 64,
	ABI_SIG_DFL = 0,
	ABI_SIG_IGN = 1,
	ABI_SA_RESTORER = 0x04000000,
	ABI_SA_EXPOSE_TAGBITS = 0x800,
	ABI_MINSIGSTKSZ = 2048,
	ABI_SIGINFO_USED = 48, /* the rest of a siginfo is always zero */
};

#define ABI_SS_AUTODISARM (1U << 31)

#define SIGNAL_BIT(signal) BIT((signal)-1)
#define SIGNALS_UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

struct abi_siginfo {
	int32_t signo, error, code, pad;
	union {
		uint8_t bytes[112];
		struct {
			int32_t pid;
			uint32_t uid;
			uint64_t value;
		} sender;
		struct {
			int32_t id, overrun;
			uint64_t value;
		} timer;
		struct {
			int32_t pid;
			uint32_t uid;
			int32_t status, pad;
			int64_t user_ticks, system_ticks;
		} child;
		struct {
			uint64_t address;
		} fault;
		struct {
			int64_t band;
			int32_t fd, pad;
		} poll;
		struct {
			uint64_t address;
			int32_t nr;
			uint32_t arch;
		} call;
	};
};
_Static_assert(sizeof(struct abi_siginfo) == 128, "Linux x86-64 layout");

struct abi_sigaction {
	uint64_t handler, flags, restorer, mask;
};

struct abi_stack {
	uint64_t base;
	uint32_t flags, pad;
	uint64_t size;
};

static inline bool signal_valid(int signal)
{
	return signal >= 1 && signal <= SIGNAL_MAX;
}

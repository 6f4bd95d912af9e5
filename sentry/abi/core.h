/* The notes of an ELF core file. */
#pragma once

#include "sentry/abi/process.h"
#include "sentry/arch/regs.h"

struct abi_core_ids {
	int32_t pid, parent, group, session;
};

struct abi_prstatus {
	int32_t signo, code, error;
	int16_t signal, pad;
	uint64_t pending, blocked;
	struct abi_core_ids ids;
	struct abi_timeval user_time, system_time, children_user_time, children_system_time;
	struct regs regs;
	int32_t has_fpu, tail_pad;
};
_Static_assert(sizeof(struct abi_prstatus) == 336, "Linux x86-64 layout");

struct abi_prpsinfo {
	int8_t state, state_letter, zombie, nice;
	uint32_t pad;
	uint64_t flags;
	uint32_t uid, gid;
	struct abi_core_ids ids;
	char name[TASK_COMM_SIZE], arguments[80];
};
_Static_assert(sizeof(struct abi_prpsinfo) == 136, "Linux x86-64 layout");

/* Linux's layouts for describing the system. */
#pragma once

#include "lib/base.h"

enum {
	ABI_UTS_LENGTH = 65,
	ABI_LOAD_SHIFT = 16,
};

struct abi_utsname {
	char sysname[ABI_UTS_LENGTH], nodename[ABI_UTS_LENGTH], release[ABI_UTS_LENGTH];
	char version[ABI_UTS_LENGTH], machine[ABI_UTS_LENGTH], domainname[ABI_UTS_LENGTH];
};

struct abi_sysinfo {
	int64_t uptime;
	uint64_t loads[3];
	uint64_t totalram, freeram, sharedram, bufferram, totalswap, freeswap;
	uint16_t procs, padding1[3];
	uint64_t totalhigh, freehigh;
	uint32_t mem_unit, padding2;
};
_Static_assert(sizeof(struct abi_sysinfo) == 112, "Linux x86-64 layout");

enum syslog_action {
	SYSLOG_CLOSE,
	SYSLOG_OPEN,
	SYSLOG_READ,
	SYSLOG_READ_ALL,
	SYSLOG_READ_CLEAR,
	SYSLOG_CLEAR,
	SYSLOG_CONSOLE_OFF,
	SYSLOG_CONSOLE_ON,
	SYSLOG_CONSOLE_LEVEL,
	SYSLOG_SIZE_UNREAD,
	SYSLOG_SIZE_BUFFER,
};

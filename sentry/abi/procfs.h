/* Linux's layout for asking /proc/PID/maps about one mapping. */
#pragma once

#include <sys/ioctl.h>

#include "sentry/abi/address.h"

struct abi_procmap_query {
	uint64_t size, query_flags, query_address;
	uint64_t start, end, flags, page_size, offset, inode;
	uint32_t major, minor, name_size, build_id_size;
	gptr name, build_id;
};
_Static_assert(sizeof(struct abi_procmap_query) == 104, "Linux x86-64 layout");

#define ABI_PROCMAP_QUERY _IOWR('f', 17, struct abi_procmap_query)

/* The first three are PROT_READ, PROT_WRITE and PROT_EXEC. */
enum {
	PROCMAP_SHARED = 0x08,
	PROCMAP_ACCESS = 0x0f,
	PROCMAP_OR_NEXT = 0x10,
	PROCMAP_FILE_BACKED = 0x20,
	PROCMAP_ALL_FLAGS = 0x3f,
};

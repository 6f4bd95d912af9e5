/* Linux's layouts for System V shared memory. */
#pragma once

#include "sentry/abi/ipc.h"

struct abi_shmid_ds {
	struct abi_ipc_perm perm;
	uint64_t size;
	int64_t atime, dtime, ctime;
	int32_t cpid, lpid;
	uint64_t nattch, unused[2];
};
_Static_assert(sizeof(struct abi_shmid_ds) == 112, "Linux x86-64 layout");

struct abi_shm_limits {
	uint64_t max, min, mni, seg, all, unused[4];
};

/* In pages. */
struct abi_shm_usage {
	int32_t ids, pad;
	uint64_t total, resident, swapped, unused[2];
};

/* Linux's layouts for System V IPC and POSIX message queues. */
#pragma once

#include <sys/ipc.h>

#include "lib/base.h"

struct abi_ipc_perm {
	int32_t key;
	uint32_t uid, gid, cuid, cgid, mode;
	uint16_t seq, pad[3];
	uint64_t unused[2];
};
_Static_assert(sizeof(struct abi_ipc_perm) == 48, "Linux x86-64 layout");

struct abi_sembuf {
	uint16_t num;
	int16_t op, flags;
};

struct abi_semid_ds {
	struct abi_ipc_perm perm;
	int64_t otime, unused1, ctime, unused2;
	uint64_t nsems, unused3[2];
};
_Static_assert(sizeof(struct abi_semid_ds) == 104, "Linux x86-64 layout");

struct abi_seminfo {
	int32_t map, mni, mns, mnu, msl, opm, ume, usz, vmx, aem;
};

struct abi_msqid_ds {
	struct abi_ipc_perm perm;
	int64_t stime, rtime, ctime;
	uint64_t cbytes, qnum, qbytes;
	int32_t lspid, lrpid;
	uint64_t unused[2];
};
_Static_assert(sizeof(struct abi_msqid_ds) == 120, "Linux x86-64 layout");

struct abi_msginfo {
	int32_t pool, map, max, mnb, mni, ssz, tql;
	uint16_t seg, pad;
};

struct abi_mq_attr {
	int64_t flags, maxmsg, msgsize, curmsgs, reserved[4];
};

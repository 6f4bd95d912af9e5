/* Linux's layouts for the newer calls on mounts. */
#pragma once

#include "lib/base.h"

struct abi_mount_attr {
	uint64_t set, clear, propagation, userns_fd;
};

/* Older callers leave out `ns_id`. */
struct abi_mount_request {
	uint32_t size, spare;
	uint64_t id, param, ns_id;
};

/* Strings follow it, and its string members are offsets among them. */
struct abi_statmount {
	uint32_t size, options;
	uint64_t mask;
	uint32_t dev_major, dev_minor;
	uint64_t magic;
	uint32_t sb_flags, fs_type;
	uint64_t id, parent_id;
	uint32_t short_id, short_parent_id;
	uint64_t attr, propagation, peer_group, master, propagate_from;
	uint32_t root, point;
	uint64_t ns_id;
	uint64_t unused[49];
};
_Static_assert(sizeof(struct abi_statmount) == 512, "Linux x86-64 layout");

enum {
	ABI_STATMOUNT_SB_BASIC = 1 << 0,
	ABI_STATMOUNT_MNT_BASIC = 1 << 1,
	ABI_STATMOUNT_PROPAGATE_FROM = 1 << 2,
	ABI_STATMOUNT_MNT_ROOT = 1 << 3,
	ABI_STATMOUNT_MNT_POINT = 1 << 4,
	ABI_STATMOUNT_FS_TYPE = 1 << 5,
	ABI_STATMOUNT_MNT_NS_ID = 1 << 6,
	ABI_STATMOUNT_MNT_OPTS = 1 << 7,
	ABI_STATMOUNT_ALL = (1 << 8) - 1,
	ABI_LISTMOUNT_REVERSE = 1,
	ABI_MOVE_MOUNT_BENEATH = 0x200,
	ABI_FSCONFIG_CMD_CREATE_EXCL = 8,
};

#define ABI_LSMT_ROOT UINT64_MAX

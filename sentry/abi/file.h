/* Linux's layouts for the calls on files. */
#pragma once

#include "sentry/abi/address.h"
#include "sentry/abi/time.h"

struct abi_stat {
	uint64_t dev, ino, nlink;
	uint32_t mode, uid, gid, pad;
	uint64_t rdev;
	int64_t size, blksize, blocks;
	struct abi_timespec atime, mtime, ctime;
	uint64_t unused[3];
};
_Static_assert(sizeof(struct abi_stat) == 144, "Linux x86-64 layout");

struct abi_statx_time {
	int64_t sec;
	uint32_t nsec, pad;
};

struct abi_statx {
	uint32_t mask, blksize;
	uint64_t attributes;
	uint32_t nlink, uid, gid;
	uint16_t mode, pad;
	uint64_t ino, size, blocks, attributes_mask;
	struct abi_statx_time atime, btime, ctime, mtime;
	uint32_t rdev_major, rdev_minor, dev_major, dev_minor;
	uint64_t mnt_id;
	uint64_t unused[13];
};
_Static_assert(sizeof(struct abi_statx) == 256, "Linux x86-64 layout");

struct abi_statfs {
	uint64_t type, bsize, blocks, bfree, bavail, files, ffree, fsid, namelen, frsize, flags;
	uint64_t unused[4];
};
_Static_assert(sizeof(struct abi_statfs) == 120, "Linux x86-64 layout");

struct abi_ustat {
	int32_t free_blocks, pad;
	uint64_t free_inodes;
	char names[16];
};

/* The name follows at once. getdents64 has the type before it, and getdents in the last byte. */
struct abi_dirent_head {
	uint64_t ino;
	int64_t next;
	uint16_t size;
} __attribute__((packed));

struct abi_flock {
	int16_t type, whence;
	uint32_t pad;
	int64_t start, len;
	int32_t pid, pad2;
};

struct abi_owner {
	int32_t type, pid;
};

struct abi_open_how {
	uint64_t flags, mode, resolve;
};

struct abi_xattr_args {
	gptr value;
	uint32_t size, flags;
};

struct abi_cachestat_range {
	uint64_t offset, len;
};

struct abi_cachestat {
	uint64_t cached, dirty, writeback, evicted, recently_evicted;
};

struct abi_file_attr {
	uint64_t xflags;
	uint32_t extent_size, extents, project, cow_extent_size;
};

struct abi_handle_head {
	uint32_t size;
	int32_t type;
};

struct abi_landlock_path_rule {
	uint64_t access;
	int32_t fd;
} __attribute__((packed));

struct abi_landlock_port_rule {
	uint64_t access, port;
};

enum {
	ABI_AT_HANDLE_MNT_ID_UNIQUE = 0x1,
	ABI_AT_HANDLE_CONNECTABLE = 0x2,
	ABI_AT_HANDLE_FID = 0x200,
	ABI_FILEID_INO64_GEN = 0x81,
	ABI_FILEID_INVALID = 0xff,
	ABI_LANDLOCK_ASK_VERSION = 1,
	ABI_LANDLOCK_RULE_PATH = 1,
	ABI_LANDLOCK_RULE_PORT = 2,
	ABI_F_DUPFD_QUERY = 1027,
	ABI_F_CREATED_QUERY = 1028,
	ABI_RWF_NOAPPEND = 0x20,
	ABI_STATX_MNT_ID_UNIQUE = 0x4000,
	ABI_ST_VALID = 0x20,
	ABI_ST_NOSYMFOLLOW = 0x2000,
};

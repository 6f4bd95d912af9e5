/*
 * tmpfs: a file system in memory. Its options are Linux's: size=, nr_blocks=, nr_inodes=, mode=,
 * uid= and gid=, with 0 for no limit. Small files live in the Sentry's heap; one that grows large
 * or is mapped moves to a file in a store.
 */
#pragma once

#include "sentry/fs/store.h"
#include "sentry/vfs/file.h"

/* For mount_create(). The request's `data` is the `struct store *`, or NULL for the default one. */
extern const struct fs_type tmpfs_type;

enum {
	MEMFD_NAME_MAX = 249
};

/* memfd_create(2): a file in no directory. `flags` are valid MFD_ bits. */
MUST_USE int memfd_open(const char *name, unsigned flags, const struct cred *cred,
			struct file **ret);

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 0x8U
#define MFD_EXEC 0x10U
#endif

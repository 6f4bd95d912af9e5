/*
 * What a file gives to be mapped. The host pages guest memory, so mapping a file means handing the
 * stub a host descriptor for its bytes. An open file embeds a `struct mappable`, and each mapping
 * holds a reference to it. No operation yields unless it says so.
 */
#pragma once

#include "lib/writer.h"

struct mappable;
struct saver;

struct map_request {
	uint64_t offset, length;
	int prot;
	bool shared;
};

struct map_grant {
	/*
	 * Borrowed: it stays open while the mappable is referenced. It can write only if the
	 * request is shared and `max_prot` has PROT_WRITE.
	 */
	int fd;
	int max_prot;   /* the most that mprotect() may ever give this mapping */
	bool anonymous; /* /dev/zero: map fresh memory instead, and `fd` is unused */
};

struct mappable_identity {
	const void *object; /* the same for every open of these bytes: shared futexes meet on it */
	uint64_t device, inode;
	bool in_memory; /* tmpfs or shared memory */
};

/* What a mapping is a use of, for mm/loans.h. The pointers are only compared. */
struct loan_identity {
	const void *mount, *file_system;
	uint64_t device, inode;
	const struct mappable *file;
};

struct mappable_ops {
	void (*get)(struct mappable *m);
	void (*put)(struct mappable *m);

	/* Makes mmap's checks on the file: open mode, noexec, append-only, seals, type. Yields. */
	int (*grant)(struct mappable *m, const struct map_request *request, struct map_grant *ret);

	/* Optional. mprotect was refused these rights, which a grant had left out. Yields. */
	void (*refused)(struct mappable *m, int prot);

	void (*identify)(struct mappable *m, struct mappable_identity *ret);
	void (*name)(struct mappable *m, struct writer *w); /* as /proc/PID/maps shows it */
	void (*save)(struct saver *s, struct mappable *m);  /* refers to it, for load_mappable() */

	/*
	 * Optional. A mapping came (+1) or went (-1), splits and forks included. `may_write`: it is
	 * shared and PROT_WRITE is in its `max_prot`, which is what F_SEAL_WRITE asks about.
	 */
	void (*count)(struct mappable *m, int change, bool may_write);

	/* Optional, if nobody asks who uses it. Also tells whether it counts as a writer. */
	bool (*identify_loan)(struct mappable *m, struct loan_identity *ret);

	/* Optional, and each yields: msync(MS_SYNC), and the hole of MADV_REMOVE. */
	int (*sync)(struct mappable *m);
	int (*punch)(struct mappable *m, uint64_t offset, uint64_t length);
};

struct mappable {
	const struct mappable_ops *ops;
};

static inline struct mappable *mappable_get(struct mappable *m)
{
	m->ops->get(m);
	return m;
}

static inline void mappable_put(struct mappable *m)
{
	m->ops->put(m);
}

DEFINE_DROP(mappable, mappable_put)

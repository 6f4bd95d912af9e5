/*
 * Loans: the files that an address space has been allowed to write through a mapping. A hostile
 * stub can keep such a mapping after the list has lost it, and the file then no longer counts as
 * open for writing. So whoever promises that a file has no writer settles its loans first: the host
 * is asked which of them the stub still has. A loan holds no reference, and a snapshot has none.
 */
#pragma once

#include "lib/list.h"
#include "sentry/mm/mappable.h"

struct mm;

struct loans {
	RB_HEAD(loan_tree, loan) by_file;
	TAILQ_ENTRY(mm) in_borrowers; /* while it has any */
	size_t count, count_reviewed;
};

/* Before the order, and with the layout held. `fd` is the grant's. Yields. */
MUST_USE int loans_add(struct mm *mm, struct mappable *file, int fd);

MUST_USE int loans_copy(struct mm *child, struct mm *parent);
void loans_forget(struct mm *mm);

/*
 * `which` has only a mount, or only a file system, or names an open file in full. Who writes
 * through that very one does not count.
 */
bool loans_exist(struct writer_identity which);

/*
 * -EBUSY if a stub can write to such a file, or keeps us from finding out. Yields only while
 * loans_exist(), which is false after a success.
 */
MUST_USE int loans_settle(struct writer_identity which);

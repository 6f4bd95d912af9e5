/*
 * Loans: the files that an address space has been allowed to map. A hostile stub can keep a mapping
 * after the list has lost it, and the file then no longer counts as in use. So whoever promises
 * that a file has no writer, or no other user, settles its loans first: the host is asked which of
 * them the stub still has. A loan holds no reference, and a snapshot has none.
 */
#pragma once

#include "lib/list.h"
#include "sentry/mm/mappable.h"

struct mm;

enum loan_kind {
	LOAN_TO_WRITE,
	LOAN_TO_READ, /* or to write, where that does not count */
	LOAN_KINDS
};

/* An address space has one for each kind. */
struct loans {
	RB_HEAD(loan_tree, loan) by_file;
	TAILQ_ENTRY(loans) in_borrowers; /* while it has any */
	struct mm *mm;
	enum loan_kind kind;
	size_t count, count_reviewed;
	uint64_t last_device; /* on the host, or 0 */
	bool last_device_differs;
	bool has_stalled; /* at the last attempt of loans_seem_kept(), */
	int64_t settled;  /* which ended then */
};

void loans_init(struct mm *mm);

/* Before the order, and with the layout held unless nobody else knows of it. Yields. */
MUST_USE int loans_add(struct mm *mm, struct mappable *file, const struct map_request *request,
		       const struct map_grant *grant);

MUST_USE int loans_copy(struct mm *child, struct mm *parent);
void loans_forget(struct mm *mm);

/*
 * Loans to write. `which` has only a mount, or only a file system, or names an open file in full.
 * Who writes through that very one does not count.
 */
bool loans_exist(struct loan_identity which);

/*
 * -EBUSY if a stub can write to such a file, or keeps us from finding out. Yields only while
 * loans_exist(), which is false after a success. With LOAN_TO_READ, for one file, a stub also
 * counts that has it mapped while its list does not.
 */
MUST_USE int loans_settle(struct loan_identity which, enum loan_kind last);

/* Much the same, for a figure that anyone may read: it soon gives up. `asked` is when the call
 * began. */
bool loans_seem_kept(struct loan_identity which, int64_t asked);

/*
 * Advisory locks and leases. They hold among the sandbox's processes and are not passed to the
 * host. A record lock belongs to a descriptor table (POSIX) or to an open file (OFD); a flock()
 * lock and a lease belong to an open file.
 */
#pragma once

#include "sentry/vfs/file.h"

struct pid;

enum lock_kind {
	LOCK_POSIX,
	LOCK_OFD,
	LOCK_FLOCK,
	LOCK_LEASE,
};

struct lock_request {
	enum lock_kind kind;
	int type;            /* F_RDLCK, F_WRLCK or F_UNLCK */
	int64_t start, last; /* inclusive; INT64_MAX is the end of the file, however it grows */
	const void *owner;
	struct pid *pid;
};

/* The first lock that stands in the way, borrowed; or NULL. */
const struct lock_request *locks_test(const struct inode *inode, const struct lock_request *wanted);

/* -EAGAIN; or with `wait`, yields and may end with -EDEADLK or -ERESTARTSYS. */
MUST_USE int locks_set(struct inode *inode, const struct lock_request *wanted, bool wait);

/* The same without waiting, and without the bound on their number, which a snapshot may predate. */
MUST_USE int locks_restore(struct inode *inode, const struct lock_request *saved);

/* Drops everything that a descriptor table or a file holds on the inode. */
void locks_release(struct inode *inode, const void *owner);

/* The text of /proc/locks, and the lines that fdinfo has for a file. */
void locks_show(struct writer *out);
void locks_show_file(const struct file *f, const void *table, struct writer *out);

MUST_USE int lease_set(struct file *f, int fd, int type, const struct cred *cred); /* yields */
int lease_get(const struct file *f);

/* Tells the holders of leases that conflict, and waits for them to yield. */
MUST_USE int leases_break(struct inode *inode, bool writing, bool nonblock);

/* Leases: a holder is signalled, and given time, before another opens the file in conflict. */
#include <signal.h>

#include "sentry/sync/clock.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/caller.h"
#include "sentry/vfs/lock_list.h"
#include "sentry/vfs/owner.h"

#define LEASE_BREAK_TIME (45 * NS_PER_SEC)

static struct held_lock *lease_of(const struct file *f)
{
	struct held_lock *lock;

	if (!inode_common(f->inode)->locks)
		return NULL;
	TAILQ_FOREACH(lock, &inode_common(f->inode)->locks->held, link)
		if (lock->file == f)
			return lock;
	return NULL;
}

static void change_type(struct inode_locks *locks, struct held_lock *lease, int type)
{
	if (type == F_UNLCK) {
		IGNORE(file_set_owner(lease->file, NULL, F_OWNER_PID));
		lease->file->owner->signal = 0;
		lock_remove(locks, lease);
		return;
	}
	lease->is.type = type;
	if (type == lease->break_to)
		lease->break_deadline = 0;
	waitq_wake(&locks->released, ALL_EVENTS);
}

static bool opened_in_conflict(const struct file *f, int type)
{
	const struct inode *inode = f->inode;

	if (type == F_RDLCK)
		return inode->writers > 0;
	return MAX(inode->writers, 0) + inode->readers != 1;
}

static bool leased_in_conflict(const struct inode_locks *locks, const struct file *f, int type)
{
	const struct held_lock *lock;

	TAILQ_FOREACH(lock, &locks->held, link)
		if (lock->file && lock->file != f &&
		    (type == F_WRLCK || (lock->break_deadline && lock->break_to == F_UNLCK)))
			return true;
	return false;
}

static int lease_add(struct inode_locks *locks, struct file *f, int fd, int type)
{
	TRY(file_default_owner(f));
	struct held_lock *lease = NEW(struct held_lock);

	if (!lease)
		return -ENOMEM;
	lock_insert(locks, lease,
		    &(struct lock_request){ LOCK_LEASE, type, 0, INT64_MAX, f, caller_pid() });
	lease->file = f;
	lease->fd = fd;
	return 0;
}

int lease_set(struct file *f, int fd, int type, const struct cred *cred)
{
	SCOPED(inode_locks) struct inode_locks *locks = NULL;

	if (type != F_RDLCK && type != F_WRLCK && type != F_UNLCK)
		return -EINVAL;
	if (cred->fsuid != f->inode->attr.uid && !cred_capable(cred, CAP_LEASE))
		return -EACCES;
	if (!inode_is_regular(f->inode))
		return -EINVAL;
	if (type != F_UNLCK && !opened_in_conflict(f, type) &&
	    file_settle_loans(f, type == F_WRLCK) < 0)
		return -EAGAIN;
	TRY(inode_locks_use(f->inode, &locks));

	struct held_lock *lease = lease_of(f);

	if (type == F_UNLCK ? !lease
			    : opened_in_conflict(f, type) || leased_in_conflict(locks, f, type))
		return -EAGAIN;
	if (!lease)
		return lease_add(locks, f, fd, type);
	change_type(locks, lease, type);
	return 0;
}

int lease_get(const struct file *f)
{
	const struct held_lock *lease = lease_of(f);

	if (!lease)
		return F_UNLCK;
	return lease->break_deadline ? lease->break_to : lease->is.type;
}

static void ask_to_yield(struct held_lock *lease, int type)
{
	if (lease->break_deadline && (lease->break_to == type || lease->break_to == F_UNLCK))
		return;
	lease->break_to = type;
	lease->break_deadline = deadline_after(LEASE_BREAK_TIME);
	file_signal_owner(lease->file, lease->fd, POLL_MSG);
}

/* When the first lease that still conflicts runs out, or FOREVER if there is none. */
static int64_t press_holders(struct inode_locks *locks, bool writing)
{
	struct held_lock *lock, *next;
	int64_t deadline = FOREVER;

	TAILQ_FOREACH_SAFE(lock, &locks->held, link, next) {
		if (!lock->file || (!writing && lock->is.type != F_WRLCK))
			continue;
		ask_to_yield(lock, writing ? F_UNLCK : F_RDLCK);
		if (lock->break_deadline <= clock_monotonic())
			change_type(locks, lock, lock->break_to);
		else
			deadline = MIN(deadline, lock->break_deadline);
	}
	return deadline;
}

int leases_break(struct inode *inode, bool writing, bool nonblock)
{
	SCOPED(inode_locks) struct inode_locks *locks = NULL;
	SCOPED(waiter) struct waiter waiter = { 0 };

	if (!inode_common(inode)->locks)
		return 0;
	TRY(inode_locks_use(inode, &locks));
	waiter_subscribe(&waiter, &locks->released, ALL_EVENTS);
	for (int64_t deadline; (deadline = press_holders(locks, writing)) != FOREVER;) {
		if (nonblock)
			return -EWOULDBLOCK;
		if (sleep_interruptible(deadline) == -ERESTARTSYS)
			return -ERESTARTSYS;
	}
	return 0;
}

/*
 * The host's stat() takes no lock, and its chown stores the new owner before it clears the set-id
 * bits. So one look can show a program that is set-id for an owner who never agreed to that.
 */
#include <unistd.h>

#include "sentry/vfs/caller.h"
#include "sentry/vfs/dentry.h"
#include "sentry/vfs/file.h"

/* Each needs the lock that a chown holds: the seek on ext4, Btrfs and tmpfs, the read on XFS. */
static void await_hosts_change(struct file *f)
{
	char byte;

	IGNORE(f->ops->seek(f, 0, SEEK_DATA));
	IGNORE(file_pread(f, &byte, sizeof(byte), 0));
}

static bool is_unchanged(const struct attr *a, const struct attr *b)
{
	return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid &&
	       a->ctime.sec == b->ctime.sec && a->ctime.nsec == b->ctime.nsec;
}

int file_settle_set_id(struct file *f)
{
	const struct inode *inode = f->inode;

	while (inode->ops->refresh && f->ops->seek && (inode->attr.mode & (S_ISUID | S_ISGID))) {
		const struct attr seen = inode->attr;

		await_hosts_change(f);
		if (caller_is_dead())
			return -EINTR;
		TRY(dentry_refresh(f->path.dentry));
		if (is_unchanged(&seen, &inode->attr))
			break;
	}
	return 0;
}

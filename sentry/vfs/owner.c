#include "sentry/vfs/owner.h"

#include <signal.h>

#include "sentry/sync/heap.h"
#include "sentry/vfs/caller.h"
#include "sentry/vfs/notify.h"

int file_owner_prepare(struct file *f)
{
	if (f->owner)
		return 0;
	f->owner = NEW(struct file_owner);
	if (!f->owner)
		return -ENOMEM;
	f->owner->file = f;
	return 0;
}

void file_owner_release(struct file *f)
{
	struct file_owner *owner = MOVE(f->owner);

	if (!owner)
		return;
	waiter_drop(&owner->async);
	caller_pid_put(owner->pid);
	cred_drop(&owner->cred);
	heap_free(owner);
}

int file_set_owner(struct file *f, struct pid *pid, int type)
{
	TRY(file_owner_prepare(f));
	struct file_owner *owner = f->owner;
	struct pid *old = owner->pid;

	owner->pid = caller_pid_get(pid);
	caller_pid_put(old);
	owner->type = type;
	cred_drop(&owner->cred);
	owner->cred = cred_get(caller_cred());
	return 0;
}

int file_default_owner(struct file *f)
{
	return f->owner && f->owner->pid ? 0 : file_set_owner(f, caller_pid(), F_OWNER_PID);
}

void file_signal_owner(struct file *f, int fd, int reason)
{
	const struct file_owner *owner = f->owner;

	if (owner && owner->pid)
		owner_deliver(owner, owner->signal ?: SIGIO, owner->signal ? reason : 0, fd);
}

void file_signal_urgent(struct file *f)
{
	if (f->owner && f->owner->pid)
		owner_deliver(f->owner, SIGURG, 0, -1);
}

/* A queue may serve both ends of a pipe, so only what concerns this end counts. */
static void became_ready(struct waiter *w, uint32_t events)
{
	struct file_owner *owner = CONTAINER_OF(w, struct file_owner, async);
	struct file *f = owner->file;

	if (f->readable && (events & (POLLIN | POLLHUP)))
		file_signal_owner(f, owner->fd, POLL_IN);
	else if (f->writable && (events & POLLOUT))
		file_signal_owner(f, owner->fd, POLL_OUT);
	else if (events & POLLERR)
		file_signal_owner(f, owner->fd, POLL_ERR);
}

/* A signalfd that signalled its owner would wake itself for ever. */
bool file_can_signal(const struct file *f)
{
	mode_t mode = f->inode->attr.mode;

	return f->waitq &&
	       (S_ISFIFO(mode) || S_ISSOCK(mode) || S_ISCHR(mode) || file_is_inotify(f));
}

int file_set_async(struct file *f, int fd, bool on)
{
	if (!file_can_signal(f) || (!on && !(f->flags & O_ASYNC)))
		return 0;
	TRY(file_owner_prepare(f));
	waiter_drop(&f->owner->async);
	f->flags &= ~O_ASYNC;
	if (!on)
		return 0;
	f->flags |= O_ASYNC;
	f->owner->fd = fd;
	waiter_watch(&f->owner->async, f->waitq, ALL_EVENTS, became_ready);
	/* A back end may look out for changes only once it has been asked. */
	file_poll(f, ALL_EVENTS);
	return 0;
}

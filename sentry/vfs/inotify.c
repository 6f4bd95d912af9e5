/* inotify: a file that queues the events of the inodes that it watches. */
#include "sentry/sync/heap.h"
#include "sentry/vfs/caller.h"
#include "sentry/vfs/inotify_private.h"
#include "sentry/vfs/notify.h"

enum {
	MAX_QUEUED_EVENTS = 16384
};

static int compare_watches(const struct watch *a, const struct watch *b)
{
	return COMPARE(a->wd, b->wd);
}

RB_DEFINE(watches, watch, link, compare_watches)

static size_t size_of(const struct queued *q)
{
	return sizeof(q->header) + q->header.len;
}

static void append(struct inotify *in, struct queued *q)
{
	TAILQ_INSERT_TAIL(&in->queue, q, link);
	in->queued++;
	in->bytes += size_of(q);
	waitq_wake(&in->waitq, POLL_READABLE);
}

static void discard(struct inotify *in, struct queued *q)
{
	TAILQ_REMOVE(&in->queue, q, link);
	in->queued--;
	in->bytes -= size_of(q);
	if (q == &in->overflow)
		in->overflowed = false;
	else
		heap_free(q);
}

static bool repeats_last(const struct inotify *in, int wd, const struct fs_event *event)
{
	const struct queued *last = TAILQ_LAST(&in->queue, queue);

	if (!last || last->header.wd != wd || last->header.mask != event->mask)
		return false;
	return !strcmp(last->header.len ? (const char *)(last + 1) : "", event->name ?: "");
}

static void report_loss(struct inotify *in)
{
	if (!in->overflowed)
		append(in, &in->overflow);
	in->overflowed = true;
}

static void enqueue(struct inotify *in, int wd, const struct fs_event *event)
{
	size_t len = event->name ? strlen(event->name) : 0;
	size_t padded = len ? ALIGN_UP(len + 1, sizeof(struct event_header)) : 0;

	if (in->queued < MAX_QUEUED_EVENTS && repeats_last(in, wd, event))
		return;
	struct queued *q = in->queued < MAX_QUEUED_EVENTS ? heap_alloc(sizeof(*q) + padded) : NULL;

	if (q) {
		q->header =
			(struct event_header){ wd, event->mask, event->cookie, (uint32_t)padded };
		memcpy(q + 1, event->name ?: "", len);
		append(in, q);
	} else {
		report_loss(in);
	}
}

static void watch_free(struct watch *watch)
{
	struct inotify *in = watch->inotify;

	RB_REMOVE(watches, &in->watches, watch);
	charge_resize(&in->watching, in->watching.amount - 1);
	mark_detach(&watch->mark);
	heap_free(watch);
}

static void watch_end(struct mark *mark)
{
	struct watch *watch = CONTAINER_OF(mark, struct watch, mark);

	enqueue(watch->inotify, watch->wd, &(struct fs_event){ .mask = IN_IGNORED });
	watch_free(watch);
}

static void watch_event(struct mark *mark, const struct fs_event *event)
{
	struct watch *watch = CONTAINER_OF(mark, struct watch, mark);

	if (event->mask == IN_Q_OVERFLOW) {
		report_loss(watch->inotify);
		return;
	}
	if (event->unlinked && (watch->options & IN_EXCL_UNLINK))
		return;
	enqueue(watch->inotify, watch->wd, event);
	if (watch->options & IN_ONESHOT)
		watch_end(mark);
}

static const struct mark_ops watch_ops = { watch_event, watch_end };

static ssize_t inotify_read(struct file *f, struct io *dst)
{
	struct inotify *in = f->data;
	size_t done = 0;

	if (TAILQ_EMPTY(&in->queue))
		return -EAGAIN;
	for (struct queued *q; (q = TAILQ_FIRST(&in->queue)) && size_of(q) <= dst->left;) {
		done += io_put(dst, &q->header, sizeof(q->header));
		done += io_put(dst, q + 1, q->header.len);
		discard(in, q);
	}
	return done ? (ssize_t)done : -EINVAL;
}

static uint32_t inotify_poll(struct file *f, uint32_t wanted)
{
	const struct inotify *in = f->data;

	return in->queued ? POLL_READABLE : 0;
}

static void inotify_fdinfo(struct file *f, struct writer *out)
{
	struct inotify *in = f->data;
	struct watch *watch;

	RB_FOREACH_REVERSE(watch, watches, &in->watches) {
		const struct attr *attr = &watch->mark.inode->attr;

		writer_printf(out, "inotify wd:%x ino:%lx sdev:%lx mask:%x ignored_mask:0 \n",
			      watch->wd, attr->ino, attr->dev,
			      (watch->mark.mask & IN_ALL_EVENTS) | watch->options);
	}
}

static void inotify_release(struct file *f)
{
	struct inotify *in = f->data;

	while (!RB_EMPTY(&in->watches))
		watch_free(RB_ROOT(&in->watches));
	while (!TAILQ_EMPTY(&in->queue))
		discard(in, TAILQ_FIRST(&in->queue));
	charge_drop(&in->watching);
	charge_drop(&in->itself);
	heap_free(in);
}

const struct file_ops inotify_ops = {
	.read = inotify_read,
	.poll = inotify_poll,
	.seek = file_seek_nowhere,
	.fdinfo = inotify_fdinfo,
	.release = inotify_release,
	.empty_io = true,
	.no_pread = true,
	.per_vector = true,
	.object = &inotify_object,
};

int inotify_set_up(struct file *f, struct users *users)
{
	struct inotify *in = f->data;

	f->waitq = &in->waitq;
	TAILQ_INIT(&in->queue);
	in->overflow.header = (struct event_header){ .wd = -1, .mask = IN_Q_OVERFLOW };
	TRY(user_charge(users, f->cred->euid, HOLDING_INOTIFY_INSTANCES, 1, &in->itself));
	return user_charge(users, f->cred->euid, HOLDING_INOTIFY_WATCHES, 0, &in->watching);
}

void inotify_post(struct inotify *in, int wd, const struct fs_event *event)
{
	if (event->mask == IN_Q_OVERFLOW)
		report_loss(in);
	else
		enqueue(in, wd, event);
}

struct watch *inotify_watch_after(struct inotify *in, int wd)
{
	return wd < INT32_MAX ? RB_NFIND(watches, &in->watches, &(struct watch){ .wd = wd + 1 })
			      : NULL;
}

int inotify_create(unsigned flags, struct file **ret)
{
	SCOPED(heap) struct inotify *in = NEW(struct inotify);
	SCOPED(file) struct file *f = NULL;

	if (!in)
		return -ENOMEM;
	if (!user_has_room(caller_users(), caller_cred()->euid, HOLDING_INOTIFY_INSTANCES, 1,
			   caller_quota(QUOTA_INOTIFY_INSTANCES)))
		return -EMFILE;
	TRY(file_anonymous("inotify", &inotify_ops, in, O_RDONLY | flags, &f));
	in = NULL;
	TRY(inotify_set_up(f, caller_users()));
	*ret = MOVE(f);
	return 0;
}

bool file_is_inotify(const struct file *f)
{
	return f->ops == &inotify_ops;
}

size_t inotify_bytes_queued(const struct file *f)
{
	return ((const struct inotify *)f->data)->bytes;
}

static struct watch *watch_on(const struct inotify *in, const struct inode *inode)
{
	struct mark *mark;

	LIST_FOREACH(mark, &inode->marks, on_inode)
		if (mark->ops == &watch_ops &&
		    CONTAINER_OF(mark, struct watch, mark)->inotify == in)
			return CONTAINER_OF(mark, struct watch, mark);
	return NULL;
}

static struct watch *watch_create(struct inotify *in, struct inode *inode)
{
	struct watch *watch = NEW(struct watch);

	if (!watch)
		return NULL;
	watch->inotify = in;
	charge_resize(&in->watching, in->watching.amount + 1);
	do
		watch->wd = in->last_wd = in->last_wd % INT32_MAX + 1;
	while (RB_INSERT(watches, &in->watches, watch));
	mark_attach(&watch->mark, &watch_ops, inode);
	return watch;
}

static int check_room(const struct inotify *in, const struct inode *inode)
{
	uint64_t quota = caller_quota(QUOTA_INOTIFY_WATCHES);

	return charge_fits(&in->watching, in->watching.amount + 1, quota) || watch_on(in, inode)
		       ? 0
		       : -ENOSPC;
}

int inotify_watch(struct file *f, struct inode *inode, uint32_t mask)
{
	/* First so that a refusal takes no watch on the host, and again since taking one yields. */
	TRY(check_room(f->data, inode));
	if (inode->ops->watch)
		TRY(inode->ops->watch(inode, f->cred->euid));
	TRY(check_room(f->data, inode));
	struct watch *watch = watch_on(f->data, inode);

	if (watch && (mask & IN_MASK_CREATE))
		return -EEXIST;
	watch = watch ?: watch_create(f->data, inode);
	if (!watch)
		return -ENOSPC;
	if (!(mask & IN_MASK_ADD))
		watch->mark.mask = watch->options = 0;
	watch->mark.mask |= (mask & IN_ALL_EVENTS) | IN_UNMOUNT | IN_Q_OVERFLOW;
	watch->options |= mask & (IN_ONESHOT | IN_EXCL_UNLINK);
	return watch->wd;
}

int inotify_unwatch(struct file *f, int wd)
{
	struct inotify *in = f->data;
	struct watch *watch = RB_FIND(watches, &in->watches, &(struct watch){ .wd = wd });

	if (!watch)
		return -EINVAL;
	watch_end(&watch->mark);
	return 0;
}

/* inotify in a snapshot. What the host changed between the save and the restore is not reported. */
#include "sentry/vfs/inotify_private.h"

#include <sys/inotify.h>

static int inotify_save(struct saver *s, void *object)
{
	struct inotify *in = ((struct file *)object)->data;
	const struct queued *q;
	int wd = 0;

	file_save_head(s, object);
	TRY(file_save_body(s, object));
	TAILQ_FOREACH(q, &in->queue, link) {
		save_uint(s, q->header.mask);
		save_int(s, q->header.wd);
		save_uint(s, q->header.cookie);
		save_string(s, q->header.len ? (const char *)(q + 1) : "");
	}
	save_uint(s, 0);
	/* Finding an inode's name yields, and the host may end any watch meanwhile. */
	for (const struct watch *w; (w = inotify_watch_after(in, wd));) {
		SCOPED(inode) struct inode *inode = inode_get(w->mark.inode);

		save_int(s, wd = w->wd);
		save_uint(s, (w->mark.mask & IN_ALL_EVENTS) | w->options);
		save_inode(s, inode);
	}
	save_int(s, 0);
	save_int(s, in->last_wd);
	return 0;
}

static int inotify_load(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_anonymous(l, &inotify_ops, sizeof(struct inotify), &f));
	TRY(inotify_set_up(f, loader_users(l)));
	*ret = MOVE(f);
	return 0;
}

static void load_events(struct loader *l, struct inotify *in)
{
	for (struct fs_event event = { 0 }; (event.mask = (uint32_t)load_uint(l, UINT32_MAX));) {
		int wd = (int)load_int(l, -1, INT32_MAX);

		event.cookie = (uint32_t)load_uint(l, UINT32_MAX);
		event.name = load_string(l, NAME_MAX);
		inotify_post(in, wd, &event);
	}
}

/* One whose file cannot be found again ends, as if that had been deleted. */
static int load_watch(struct loader *l, struct file *f, int wd)
{
	uint32_t mask = load_uint(l, UINT32_MAX) & (IN_ALL_EVENTS | IN_ONESHOT | IN_EXCL_UNLINK);
	struct inode *inode = load_optional(l, &inode_object);
	struct inotify *in = f->data;

	TRY(load_status(l));
	in->last_wd = wd - 1;
	if (inode)
		return TRY_AS(inotify_watch(f, inode, mask | IN_MASK_CREATE), "watch a file again");
	inotify_post(in, wd, &(struct fs_event){ .mask = IN_IGNORED });
	return 0;
}

static int inotify_fill(struct loader *l, void *object)
{
	struct inotify *in = ((struct file *)object)->data;

	TRY(file_fill(l, object));
	load_events(l, in);
	for (int wd; (wd = (int)load_int(l, 0, INT32_MAX));)
		TRY(load_watch(l, object, wd));
	in->last_wd = (int)load_int(l, 0, INT32_MAX);
	return 0;
}

OBJECT_TYPE(inotify_object) = FILE_OBJECT("inotify", inotify_save, inotify_load,
					  .fill = inotify_fill, .finish = file_finish);

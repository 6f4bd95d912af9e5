/* F_NOTIFY: a signal to a directory's opener when something in it happens. */
#include <signal.h>

#include "sentry/sync/heap.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/objects.h"
#include "sentry/vfs/owner.h"

struct dnotify {
	struct mark mark;
	struct file *file; /* borrowed: closing a descriptor of it ends the request */
	const struct fdtable *table;
	int fd;
	bool multishot;
};

static void dnotify_end(struct mark *mark)
{
	mark_detach(mark);
	heap_free(CONTAINER_OF(mark, struct dnotify, mark));
}

static void dnotify_event(struct mark *mark, const struct fs_event *event)
{
	struct dnotify *request = CONTAINER_OF(mark, struct dnotify, mark);

	file_signal_owner(request->file, request->fd, POLL_MSG);
	if (!request->multishot)
		dnotify_end(mark);
}

static const struct mark_ops dnotify_ops = { dnotify_event, dnotify_end };

static struct dnotify *find(const struct file *f, const struct fdtable *table)
{
	struct mark *mark;

	LIST_FOREACH(mark, &f->inode->marks, on_inode) {
		struct dnotify *request = CONTAINER_OF(mark, struct dnotify, mark);

		if (mark->ops == &dnotify_ops && request->file == f && request->table == table)
			return request;
	}
	return NULL;
}

static uint32_t mask_of(uint32_t events)
{
	return (events & DN_ACCESS ? IN_ACCESS : 0) | (events & DN_MODIFY ? IN_MODIFY : 0) |
	       (events & DN_CREATE ? IN_CREATE | IN_MOVED_TO : 0) |
	       (events & DN_DELETE ? IN_DELETE | IN_MOVED_FROM : 0) |
	       (events & DN_RENAME ? NOTIFY_RENAMED : 0) | (events & DN_ATTRIB ? IN_ATTRIB : 0);
}

static struct dnotify *create(struct file *f, const struct fdtable *table)
{
	struct dnotify *request = NEW(struct dnotify);

	if (!request)
		return NULL;
	request->file = f;
	request->table = table;
	mark_attach(&request->mark, &dnotify_ops, f->inode);
	return request;
}

int dnotify_set(struct file *f, const struct fdtable *table, int fd, uint32_t events)
{
	struct dnotify *request = find(f, table);

	if (!(events & ~DN_MULTISHOT)) {
		dnotify_flush(f, table);
		return 0;
	}
	if (!inode_is_dir(f->inode))
		return -ENOTDIR;
	TRY(file_default_owner(f));
	request = request ?: create(f, table);
	if (!request)
		return -ENOMEM;
	request->fd = fd;
	request->mark.mask |= mask_of(events);
	request->multishot |= (events & DN_MULTISHOT) != 0;
	return 0;
}

void dnotify_flush(struct file *f, const struct fdtable *table)
{
	struct dnotify *request = find(f, table);

	if (request)
		dnotify_end(&request->mark);
}

void dnotify_save(struct saver *s, const struct file *f, const struct fdtable *table, int fd)
{
	const struct dnotify *request = file_is_path(f) ? NULL : find(f, table);
	bool asked = request && request->fd == fd;

	save_uint(s, asked ? request->mark.mask : 0);
	save_uint(s, asked && request->multishot);
}

int dnotify_load(struct loader *l, struct file *f, const struct fdtable *table, int fd)
{
	uint32_t mask = (uint32_t)load_uint(l, mask_of(UINT32_MAX));
	bool multishot = load_bool(l);

	if (!mask)
		return 0;
	TRY(load_require(l, inode_is_dir(f->inode) && !file_is_path(f), "dnotify on a file"));
	struct dnotify *request = find(f, table) ?: create(f, table);

	if (!request)
		return -ENOMEM;
	request->fd = fd;
	request->mark.mask = mask;
	request->multishot = multishot;
	return 0;
}

/* epoll in a snapshot. The list of ready watches is kept, since an edge is reported only once. */
#include "sentry/fs/epoll_private.h"
#include "sentry/fs/objects.h"

static void save_watch(struct saver *s, const struct watch *w)
{
	save_file(s, w->file);
	save_int(s, w->fd);
	save_uint(s, w->events);
	save_uint(s, w->data);
	save_uint(s, w->queued);
}

static int epoll_save(struct saver *s, void *object)
{
	struct epoll *ep = epoll_of(object);
	struct watch *w;

	file_save_head(s, object);
	TRY(file_save_body(s, object));
	TAILQ_FOREACH(w, &ep->ready, in_ready)
		save_watch(s, w);
	for (w = NULL; (w = epoll_next_watch(ep, w));)
		if (!w->queued)
			save_watch(s, w);
	save_file(s, NULL);
	return 0;
}

static int epoll_load(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;

	TRY(file_load_pseudo(l, PSEUDO_ANON, &f));
	TRY(epoll_attach(f, loader_users(l)));
	*ret = MOVE(f);
	return 0;
}

static int epoll_fill(struct loader *l, void *object)
{
	TRY(file_fill(l, object));
	for (struct file *f; (f = load_optional(l, &file_object));) {
		struct watch saved = { .ep = epoll_of(object), .file = f };

		saved.fd = (int)load_int(l, 0, INT_MAX);
		saved.events = (uint32_t)load_uint(l, UINT32_MAX);
		saved.data = load_uint(l, UINT64_MAX);
		saved.queued = load_bool(l) || f->renewed;
		TRY(load_status(l));
		TRY(epoll_restore_watch(&saved));
	}
	return 0;
}

/* An instance that watches this one may not have heard of a file that was renewed. */
static int epoll_finish(struct loader *l, void *object)
{
	struct epoll *ep = epoll_of(object);
	struct watch *w;

	TAILQ_FOREACH(w, &ep->ready, in_ready) {
		if (w->file->renewed) {
			waitq_wake(&ep->waitq, POLL_READABLE);
			break;
		}
	}
	return 0;
}

OBJECT_TYPE(epoll_object) = FILE_OBJECT("epoll", epoll_save, epoll_load, .fill = epoll_fill,
					.finish = epoll_finish);

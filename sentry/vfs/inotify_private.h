/* An instance, between inotify.c and inotify_snapshot.c. */
#pragma once

#include "sentry/vfs/notify.h"
#include "sentry/vfs/objects.h"
#include "sentry/vfs/user.h"

struct watch {
	struct mark mark;
	struct inotify *inotify;
	RB_ENTRY(watch) link;
	int wd;
	uint32_t options; /* IN_ONESHOT, IN_EXCL_UNLINK */
};

struct event_header {
	int32_t wd;
	uint32_t mask, cookie, len;
};

struct queued {
	TAILQ_ENTRY(queued) link;
	struct event_header header; /* and then the padded name */
};

struct inotify {
	RB_HEAD(watches, watch) watches;
	TAILQ_HEAD(queue, queued) queue;
	size_t queued, bytes;
	struct queued overflow; /* so that reporting a loss cannot fail */
	bool overflowed;
	int last_wd;
	struct waitq waitq;
	struct charge itself, watching; /* its maker's, whoever adds the watches */
};

extern const struct file_ops inotify_ops;
extern const struct object_type inotify_object;

/* Of a file whose `data` is zeroed. It checks no quota. */
MUST_USE int inotify_set_up(struct file *f, struct users *users);
void inotify_post(struct inotify *in, int wd, const struct fs_event *event);
struct watch *inotify_watch_after(struct inotify *in, int wd); /* or NULL */

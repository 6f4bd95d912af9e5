/* A task's files: /proc/PID/fd, fdinfo, cwd, root, exe and its tables of mounts. */
#include <limits.h>

#include "sentry/fs/epoll.h"
#include "sentry/mm/mm.h"
#include "sentry/procfs/objects.h"
#include "sentry/procfs/tables.h"
#include "sentry/sync/heap.h"
#include "sentry/vfs/context.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/locks.h"

int show_jump(const struct view *v, struct writer *w)
{
	SCOPED(path) struct path target = { 0 };
	char text[PATH_MAX];

	TRY(v->node->ops->jump(v, &target));
	writer_bytes(w, text,
		     TRY(path_to_string(&target, &v->reader->fs->root, text, sizeof(text))));
	return 0;
}

static int jump_to(const struct path *path, struct path *ret)
{
	if (!path)
		return -ENOENT;
	*ret = path_get(path);
	return 0;
}

static int jump_to_file(const struct file *f, struct path *ret)
{
	return jump_to(f ? &f->path : NULL, ret);
}

static int cwd_jump(const struct view *v, struct path *ret)
{
	return jump_to(v->task->fs ? &v->task->fs->cwd : NULL, ret);
}

static int root_jump(const struct view *v, struct path *ret)
{
	return jump_to(v->task->fs ? &v->task->fs->root : NULL, ret);
}

static int exe_jump(const struct view *v, struct path *ret)
{
	return jump_to_file(v->task->mm ? mm_executable(v->task->mm) : NULL, ret);
}

const struct node_ops cwd_ops = { .jump = cwd_jump };
const struct node_ops root_ops = { .jump = root_jump };
const struct node_ops exe_ops = { .jump = exe_jump };

static struct file *file_of(const struct view *v)
{
	return v->task->files ? fd_peek(v->task->files, v->number) : NULL;
}

static int next_fd(const struct view *parent, int from)
{
	return parent->task->files ? fd_next(parent->task->files, from) : -1;
}

static int fd_jump(const struct view *v, struct path *ret)
{
	return jump_to_file(file_of(v), ret);
}

static mode_t fd_mode(const struct view *v)
{
	const struct file *f = file_of(v);

	return S_IFLNK | (f && f->readable ? S_IRUSR | S_IXUSR : 0) |
	       (f && f->writable ? S_IWUSR | S_IXUSR : 0);
}

static int show_fdinfo(const struct view *v, struct writer *w)
{
	if (!file_of(v))
		return -ENOENT;

	SCOPED(file) struct file *f = file_get(file_of(v));

	writer_printf(w, "pos:\t%ld\nflags:\t0%o\nmnt_id:\t%d\nino:\t%lu\n", f->pos,
		      f->flags | (v->task->files->slots[v->number].cloexec ? O_CLOEXEC : 0),
		      f->path.mount ? mount_short_id(f->path.mount) : 0, f->inode->attr.ino);
	locks_show_file(f, v->task->files, w);
	if (f->ops && f->ops->fdinfo)
		f->ops->fdinfo(f, w);
	return 0;
}

static const struct node_ops fd_ops = { .next = next_fd, .mode = fd_mode, .jump = fd_jump };
static const struct node_ops fdinfo_ops = { .next = next_fd };

const struct node fd_rows[] = {
	LINK("", show_jump, .flags = NODE_INSPECT, .ops = &fd_ops),
	{ 0 },
};

const struct node fdinfo_rows[] = {
	SHOW("", show_fdinfo, .flags = NODE_INSPECT, .ops = &fdinfo_ops),
	{ 0 },
};

int show_mounts(const struct view *v, struct writer *w)
{
	if (!v->task->ns || !v->task->fs)
		return -EINVAL;
	mount_ns_show_mounts(v->task->ns->mount, &v->task->fs->root, w);
	return 0;
}

int show_mountinfo(const struct view *v, struct writer *w)
{
	if (!v->task->ns || !v->task->fs)
		return -EINVAL;
	mount_ns_show_info(v->task->ns->mount, &v->task->fs->root, w);
	return 0;
}

struct mounts_file {
	struct text_file text;
	struct mount_ns *ns;
	uint64_t changes; /* as last reported */
};

static uint32_t mounts_poll(struct file *f, uint32_t wanted)
{
	struct mounts_file *m = f->data;
	bool changed = m->changes != m->ns->changes;

	if (!(wanted & POLL_PEEK))
		m->changes = m->ns->changes;
	return POLL_READABLE | (changed ? POLLERR | POLLPRI : 0);
}

static void mounts_release(struct file *f)
{
	mount_ns_put(((struct mounts_file *)f->data)->ns);
	text_file_release(f);
}

static const struct file_ops mounts_file_ops = {
	.read = text_file_read,
	.poll = mounts_poll,
	.seek = text_file_seek,
	.release = mounts_release,
	.object = &tree_file_object,
};

static int mounts_attach(struct file *f, struct mount_ns *ns)
{
	struct mounts_file *m = NEW(struct mounts_file);

	if (!m)
		return -ENOMEM;
	m->ns = mount_ns_get(ns);
	m->changes = m->ns->changes;
	f->ops = &mounts_file_ops;
	f->data = m;
	f->waitq = &m->ns->changed;
	return 0;
}

static int mounts_open(const struct view *v, struct file *f)
{
	return v->task->ns ? mounts_attach(f, v->task->ns->mount) : -EINVAL;
}

static void mounts_save(struct saver *s, const struct file *f)
{
	const struct mounts_file *m = f->data;

	save_ref(s, &mount_ns_object, m->ns);
	save_uint(s, m->changes != m->ns->changes);
}

/* Until `finish`, `changes` says whether there is news: loading a namespace changes it too. */
static int mounts_reopen(struct loader *l, struct file *f)
{
	struct mount_ns *ns = load_ref(l, &mount_ns_object);

	TRY(load_status(l) ?: mounts_attach(f, ns));
	((struct mounts_file *)f->data)->changes = load_bool(l);
	return 0;
}

static void mounts_finish(struct file *f)
{
	struct mounts_file *m = f->data;

	m->changes = m->ns->changes - m->changes;
}

const struct node_ops mounts_ops = {
	.open = mounts_open,
	.reopen = mounts_reopen,
	.save = mounts_save,
	.finish = mounts_finish,
};

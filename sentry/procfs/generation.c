/* /proc/sys/kernel/random/generation. To poll(), it is readable in a copy until that has read it.
 */
#include "sentry/procfs/objects.h"
#include "sentry/procfs/tables.h"
#include "sentry/sync/heap.h"

struct generation_file {
	struct text_file text;
	bool has_news;
	struct waitq changed;
};

int show_generation(const struct view *v, struct writer *w)
{
	writer_printf(w, "%lu\n", v->container->generation);
	return 0;
}

static ssize_t generation_read(struct file *f, struct io *dst)
{
	struct generation_file *g = f->data;

	/* Whoever was told that it is readable gets the number, wherever the last read ended. */
	if (g->has_news)
		dst->pos = 0;
	g->has_news = false;
	return text_file_read(f, dst);
}

static uint32_t generation_poll(struct file *f, uint32_t wanted)
{
	return ((struct generation_file *)f->data)->has_news ? POLL_READABLE | POLLPRI : 0;
}

static int generation_attach(struct file *f, bool has_news)
{
	static const struct file_ops ops = {
		.read = generation_read,
		.poll = generation_poll,
		.seek = text_file_seek,
		.release = text_file_release,
		.object = &tree_file_object,
	};
	struct generation_file *g = NEW(struct generation_file);

	if (!g)
		return -ENOMEM;
	g->has_news = has_news;
	f->ops = &ops;
	f->data = g;
	f->waitq = &g->changed;
	return 0;
}

static int generation_open(const struct view *v, struct file *f)
{
	return generation_attach(f, false);
}

static int generation_reopen(struct loader *l, struct file *f)
{
	return generation_attach(f, true);
}

static void generation_announce(struct file *f)
{
	waitq_wake(f->waitq, POLL_READABLE | POLLPRI);
}

const struct node_ops generation_ops = {
	.open = generation_open,
	.reopen = generation_reopen,
	.finish = generation_announce,
};

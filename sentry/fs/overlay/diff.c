/*
 * What the guest has changed. In a directory that still shows the lower one of its path, that is
 * its entries. One that was made or moved there is compared with the lower one name by name.
 */
#include <linux/limits.h>

#include "sentry/fs/name_list.h"
#include "sentry/fs/overlay/internal.h"
#include "sentry/fs/overlay/overlay.h"
#include "sentry/sync/heap.h"

/* A directory that is being compared. */
struct level {
	struct level *up;
	struct dentry *now, *before; /* `before` is in the lower layer, or NULL */
	struct name_list names;
	size_t path_len;
	bool in_place; /* it is the directory that had this path at the start */
};

struct comparison {
	struct mount *mount;
	const struct overlay_report *report;
	struct level *level;
	char path[PATH_MAX];
};

void overlay_settle(struct mount *m)
{
	struct overlay_entry *e;

	LIST_FOREACH(e, &overlay_of(overlay_node(m->root->inode))->entries, in_fs) {
		e->initial = e->shadows = true;
		if (e->node)
			e->node->unmoved = true;
	}
}

static void leave(struct comparison *c)
{
	struct level *level = c->level;

	c->level = level->up;
	dentry_drop(&level->now);
	dentry_drop(&level->before);
	name_list_drop(&level->names);
	heap_free(level);
}

static void comparison_drop(struct comparison *c)
{
	while (c->level)
		leave(c);
}

static bool is_in_place(const struct level *level)
{
	const struct overlay_node *dir = overlay_node(level->now->inode);

	if (level->up && !level->up->in_place)
		return false;
	if (!dir->lower)
		return dir->unmoved;
	return level->before && dir->lower->inode == level->before->inode;
}

static int list_names(struct comparison *c, struct level *level)
{
	struct overlay_node *dir = overlay_node(level->now->inode);

	for (struct overlay_entry *e = NULL; (e = overlay_entry_next(dir, e));)
		TRY(name_list_add(&level->names, e->name));
	level->in_place = is_in_place(level);
	if (level->in_place)
		return 0;
	if (level->before)
		TRY(name_list_read(&level->names,
				   &(struct path){ overlay_of(dir)->lower, level->before }));
	return name_list_read(&level->names, &(struct path){ c->mount, level->now });
}

static int enter(struct comparison *c, struct dentry *now, struct dentry *before)
{
	struct level *level = NEW(struct level);
	bool was_directory = before && before->inode && inode_is_dir(before->inode);

	if (!level)
		return -ENOMEM;
	*level = (struct level){ c->level, dentry_get(now),
				 was_directory ? dentry_get(before) : NULL,
				 .path_len = strlen(c->path) };
	c->level = level;
	int result = list_names(c, level);

	return result == -ENOENT ? 0 : result;
}

/* A name that the guest has since removed along with its directory is simply missing. */
static int find(struct dentry *dir, const char *name, struct dentry **ret)
{
	int result = dir ? dentry_lookup(dir, name, "", ret) : 0;

	if (*ret && !(*ret)->inode)
		dentry_put(MOVE(*ret));
	return result == -ENOENT ? 0 : result;
}

/* False if the path would be too long, and so goes unreported. */
static bool set_path(struct comparison *c, const char *name)
{
	struct writer w = { c->path, sizeof(c->path) - 1, c->level->path_len };

	writer_printf(&w, "/%s", name);
	c->path[writer_length(&w)] = '\0';
	return !writer_overflowed(&w);
}

static int compare(struct comparison *c, const char *name)
{
	SCOPED(dentry) struct dentry *now = NULL;
	SCOPED(dentry) struct dentry *before = NULL;

	TRY(find(c->level->now, name, &now));
	TRY(find(c->level->before, name, &before));
	const struct overlay_entry *e =
		overlay_entry_find(overlay_node(c->level->now->inode), name);
	bool existed = before || (c->level->in_place && e && e->shadows);

	if ((c->level->in_place && e && e->initial) || (!now && !existed) || !set_path(c, name))
		return 0;
	TRY(c->report->change(c->report->context, !now ? 'D' : existed ? 'C' : 'A', c->path));
	return now && inode_is_dir(now->inode) ? enter(c, now, before) : 0;
}

int overlay_diff(struct mount *m, const char *at, const struct overlay_report *report)
{
	SCOPED(comparison) struct comparison c = { m, report };
	const struct overlay_node *root = overlay_node(m->root->inode);

	if (!inode_is_dir(&root->inode))
		return root->own_attrs ? report->change(report->context, 'C', at) : 0;
	if (strlen(at) >= sizeof(c.path))
		return -ENAMETOOLONG;
	memcpy(c.path, at, strcmp(at, "/") ? strlen(at) : 0);
	TRY(enter(&c, m->root, overlay_of(root)->lower->root));
	while (c.level) {
		const char *name = name_list_next(&c.level->names);

		if (name)
			TRY(compare(&c, name));
		else
			leave(&c);
	}
	return 0;
}

/* Pseudo-terminals and devpts in a snapshot. A node comes with its name, and a master claims it. */
#include "sentry/fs/dev.h"
#include "sentry/fs/tty/console.h"
#include "sentry/fs/tty/objects.h"
#include "sentry/fs/tty/pty_private.h"
#include "sentry/sync/heap.h"

#include <sys/sysmacros.h>

static const struct field devpts_fields[] = {
	FIELD(struct devpts_options, uid),
	FIELD(struct devpts_options, gid),
	FIELD_BITS(struct devpts_options, mode, ALLPERMS),
	FIELD_BITS(struct devpts_options, ptmx_mode, ALLPERMS),
	FIELD(struct devpts_options, max),
	{ 0 },
};

static int devpts_save(struct saver *s, void *object)
{
	superblock_save_head(s, object);
	save_fields(s, &((struct devpts *)object)->options, devpts_fields);
	return 0;
}

static int devpts_load(struct loader *l, void **ret)
{
	struct devpts_options options = { 0 };
	struct superblock_head head;
	struct superblock *sb;

	TRY(superblock_load_head(l, &head));
	load_fields(l, &options, devpts_fields);
	TRY(load_status(l));
	TRY(superblock_find_or_make(l, &head, &devpts_type, &sb));
	struct devpts *fs = *ret = CONTAINER_OF(sb, struct devpts, sb);

	if (sb->given_at && !restorer_of(l)->administers)
		return 0;
	fs->options = options;
	TAILQ_FIRST(&fs->nodes)->inode.attr.mode = S_IFCHR | options.ptmx_mode;
	return 0;
}

OBJECT_TYPE(devpts_object) = { "devpts", &superblock_object, devpts_save, devpts_load };

static int name_save(struct saver *s, void *object)
{
	struct dentry *d = object;
	const struct tty *tty = devpts_terminal(d->inode);

	entry_save_head(s, d);
	save_attrs(s, d->inode);
	/* The console of an `exec` is not coming back. */
	save_uint(s, !d->inode->attr.nlink || (tty && tty->ops->object == &console_object &&
					       !console_is_containers(tty)));
	return 0;
}

static int name_create(struct loader *l, void **ret)
{
	SCOPED(inode) struct inode *inode = NULL;
	struct saved_attrs saved;
	struct dentry *parent;
	const char *name;

	TRY(entry_load_head(l, &parent, &name));
	TRY(load_attrs(l, &saved));
	bool deleted = load_bool(l), is_ptmx = major(saved.attr.rdev) != PTS_MAJOR;

	TRY(load_require(l,
			 parent->sb->type == &devpts_type && minor(saved.attr.rdev) < PTS_MAX &&
				 !(is_ptmx && deleted),
			 "it is no terminal's name"));
	TRY(devpts_node((struct devpts *)parent->sb, is_ptmx ? -1 : (int)minor(saved.attr.rdev),
			deleted, &inode));
	saved.attr.ino = inode->attr.ino;
	attrs_restore(inode, &saved);
	return entry_restore(l, parent, ((struct pts_node *)inode)->name, inode, deleted, ret);
}

OBJECT_TYPE(pts_name_object) = { "pts_name", &dentry_object, name_save, name_create };

static const struct field pty_fields[] = {
	FIELD(struct pty, locked),
	FIELD(struct pty, packets),
	FIELD(struct pty, suspended),
	FIELD(struct pty, was_opened),
	FIELD(struct pty, seen_events),
	FIELD(struct pty, seen_output),
	{ 0 },
};

static int pty_save(struct saver *s, void *object)
{
	save_fields(s, CONTAINER_OF(object, struct pty, tty), pty_fields);
	return terminal_save(s, object);
}

static int pty_load(struct loader *l, void **ret)
{
	SCOPED(tty) struct tty *tty = NULL;

	TRY(pty_create_disconnected(&tty));
	load_fields(l, CONTAINER_OF(tty, struct pty, tty), pty_fields);
	TRY(terminal_load(l, tty));
	*ret = MOVE(tty);
	return 0;
}

OBJECT_TYPE(pty_object) = { "pty",    &terminal_object, pty_save,
			    pty_load, terminal_fill,    terminal_finish };

static int master_save(struct saver *s, void *object)
{
	const struct file *f = object;
	const struct pty *pty = f->data;

	file_save_head(s, f);
	save_terminal(s, &pty->tty);
	save_path(s, &pty->node);
	return file_save_body(s, f);
}

static int master_create(struct loader *l, void **ret)
{
	SCOPED(file) struct file *f = NULL;
	struct path node;

	TRY(file_load_head(l, &f));
	struct tty *tty = load_owned(l, &pty_object);

	TRY(load_path(l, &node));
	TRY(load_require(l, tty && S_ISCHR(f->inode->attr.mode) && !file_is_path(f),
			 "it is no master"));
	TRY_AS(devpts_claim(&node, tty), "restore the terminal pts/%s", node.dentry->name);
	struct pty *pty = CONTAINER_OF(tty_get(tty), struct pty, tty);

	pty->node = path_get(&node);
	tty->disconnected = false;
	pty_attach_master(pty, f);
	*ret = MOVE(f);
	return 0;
}

OBJECT_TYPE(pty_master_object) = PLAIN_FILE_OBJECT("pty_master", master_save, master_create);

/* Receiving a tree from the host. It belongs to the guest's root, and no link in it is followed. */
#include "sentry/boot/transfer.h"
#include "sentry/sync/heap.h"

struct receiver {
	struct transfer *transfer;
	struct level {
		struct path path;
		struct file *file;
		struct transfer_head head;
		bool keeps_attributes;
	} levels[TRANSFER_MAX_DEPTH + 1];
	size_t depth;
};

static void pop(struct receiver *r)
{
	struct level *level = &r->levels[--r->depth];

	path_drop(&level->path);
	file_drop(&level->file);
	*level = (struct level){ 0 };
}

static void receiver_destroy(struct receiver *r)
{
	while (r->depth)
		pop(r);
	heap_free(r);
}

DEFINE_DROP(receiver, receiver_destroy)

static int set_attributes(const struct path *path, const struct transfer_head *head)
{
	const struct attr_change change = {
		.mask = ATTR_MTIME | (head->kind == TRANSFER_LINK ? 0 : ATTR_MODE),
		.mode = head->mode,
		.mtime = { head->mtime_sec, head->mtime_nsec },
	};

	return vfs_setattr(path, cred_root(), &change);
}

/* A directory or a regular file serves again as one; anything else but a directory makes way. */
static int make_way(const struct pathname *name, mode_t type, struct path *ret)
{
	SCOPED(path) struct path old = { 0 };
	int result = vfs_lookup(name, 0, &old);

	if (result < 0)
		return result == -ENOENT ? 0 : result;
	if ((path_inode(&old)->attr.mode & S_IFMT) != type || type == S_IFLNK)
		return type == S_IFDIR && inode_is_regular(path_inode(&old)) ? -ENOTDIR
									     : vfs_unlink(name);
	*ret = path_move(&old);
	return 0;
}

static int make_directory(const struct pathname *name, struct level *level)
{
	TRY(make_way(name, S_IFDIR, &level->path));
	level->keeps_attributes = level->path.dentry;
	if (level->keeps_attributes)
		return 0;
	TRY(vfs_mkdir(name, S_IRWXU));
	return vfs_lookup(name, LOOKUP_DIRECTORY, &level->path);
}

static int make_file(const struct pathname *name, struct level *level)
{
	const unsigned flags = O_WRONLY | O_NONBLOCK;

	TRY(make_way(name, S_IFREG, &level->path));
	if (level->path.dentry)
		return vfs_open_path(&level->path, cred_root(), flags | O_TRUNC, &level->file);
	TRY(vfs_open(name, flags | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR, &level->file));
	level->path = path_get(&level->file->path);
	return 0;
}

static int make_link(const struct pathname *name, const struct transfer_record *item)
{
	SCOPED(path) struct path link = { 0 };

	TRY(make_way(name, S_IFLNK, &link));
	TRY(vfs_symlink(name, item->text));
	TRY(vfs_lookup(name, 0, &link));
	return set_attributes(&link, &item->head);
}

static int make_item(struct receiver *r, const struct pathname *name,
		     const struct transfer_record *item)
{
	if (item->head.kind == TRANSFER_LINK)
		return make_link(name, item);
	if (item->head.kind != TRANSFER_DIRECTORY && item->head.kind != TRANSFER_FILE)
		return -EBADMSG;
	if (r->depth == ARRAY_SIZE(r->levels))
		return -ENAMETOOLONG;
	struct level *level = &r->levels[r->depth++];

	level->head = item->head;
	return item->head.kind == TRANSFER_FILE ? make_file(name, level)
						: make_directory(name, level);
}

static int store(struct level *level, const struct transfer_record *data)
{
	struct io src = io_over(data->data.at, data->data.left, data->head.number);

	if (!transfer_data_fits(&level->head, data))
		return -EBADMSG;
	while (src.left) {
		if (!TRY(file_write(level->file, &src)))
			return -EIO;
	}
	return 0;
}

static int leave(struct receiver *r)
{
	struct level *level = &r->levels[r->depth - 1];

	if (level->file && level->file->inode->attr.size != level->head.number)
		TRY(file_truncate(level->file, level->head.number, cred_root()));
	if (!level->keeps_attributes)
		TRY(set_attributes(&level->path, &level->head));
	pop(r);
	return 0;
}

static int receive_next(struct receiver *r)
{
	struct level *level = &r->levels[r->depth - 1];
	struct transfer_record record;

	TRY_AS(transfer_receive(r->transfer, &record), "receive");
	if (record.head.kind == TRANSFER_DATA)
		return TRY_AS(store(level, &record), "%s", level->path.dentry->name);
	if (record.head.kind == TRANSFER_LEAVE)
		return TRY_AS(leave(r), "%s", level->path.dentry->name);
	return TRY_AS(make_item(r, TRANSFER_NAME(r->transfer, &level->path, record.name), &record),
		      "%s", record.name);
}

static int make_top(struct receiver *r, const char *path, const char *name)
{
	SCOPED(path) struct path dir = { 0 };
	struct transfer_record item;
	int result = vfs_lookup(TRANSFER_NAME(r->transfer, NULL, path),
				LOOKUP_FOLLOW | LOOKUP_DIRECTORY, &dir);

	TRY(transfer_receive(r->transfer, &item));
	if (result == 0)
		return make_item(r, TRANSFER_NAME(r->transfer, &dir, name), &item);
	return make_item(r, TRANSFER_NAME(r->transfer, NULL, path), &item);
}

int transfer_in(struct transfer *t, const char *path, const char *name)
{
	SCOPED(receiver) struct receiver *r = NEW(struct receiver);

	if (!r)
		return error_system(-ENOMEM, "%s", path);
	r->transfer = t;
	TRY_AS(make_top(r, path, name), "%s", path);
	while (r->depth)
		TRY_IN(receive_next(r), "%s", path);
	return 0;
}

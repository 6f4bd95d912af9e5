/* Requests that read or change the names in a directory. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#include "gofer/fs/access.h"
#include "gofer/fs/pinned.h"
#include "gofer/fs/refusal.h"
#include "gofer/fs/request.h"
#include "lib/fd.h"

struct names {
	const char *name[GOFER_MAX_NAMES];
	size_t count;
};

static int read_names(struct request *r, struct names *ret)
{
	do
		TRY(gofer_read_name(&r->args, &ret->name[ret->count++]));
	while (r->args.left && ret->count < GOFER_MAX_NAMES);
	return request_parsed(r);
}

static int read_last_name(struct request *r, const char **ret)
{
	TRY(gofer_read_name(&r->args, ret));
	return request_parsed(r);
}

static int noted(const struct request *r, const char *name, int verdict)
{
	return refusal_note(verdict, ACCESS_WRITE, r->subject, name);
}

int serve_attach(struct request *r)
{
	struct node *root;

	if (r->index >= r->config->export_count)
		return -EBADMSG;
	TRY(request_parsed(r));
	TRY(node_attach(r->index, &root));
	reply_node(r, root);
	return 0;
}

/* The reply keeps the child; NULL if there is none. */
static const struct node *reply_child(struct request *r, const struct node *dir, const char *name)
{
	struct node *child = NULL;
	struct gofer_node failure = { .handle = node_step(dir, name, &child) };

	if (child)
		reply_node(r, child);
	else
		WRITE(&r->results, &failure);
	return child;
}

int serve_walk(struct request *r)
{
	struct names names = { 0 };
	const struct node *at = r->subject;

	TRY(read_names(r, &names));
	for (size_t i = 0; i < names.count && at && S_ISDIR(at->type); i++)
		at = reply_child(r, at, names.name[i]);
	return 0;
}

int serve_lookup(struct request *r)
{
	struct names names = { 0 };

	TRY(read_names(r, &names));
	for (size_t i = 0; i < names.count && r->results.wanted < GOFER_MAX_DATA; i++)
		reply_child(r, r->subject, names.name[i]);
	return 0;
}

static int open_directory(const struct node *dir, int flags)
{
	return open_beneath(dir->fd, ".", O_RDONLY | O_DIRECTORY | flags, 0);
}

/* True if the directory has ended, false if the reply is full. */
static int append_entries(struct writer *w, int fd)
{
	while (w->wanted + sizeof(struct dirent64) <= GOFER_MAX_DATA) {
		size_t room = GOFER_MAX_DATA - w->wanted;
		ssize_t len = TRY(errno_result(getdents64(fd, w->bytes + w->wanted, room)));

		if (len == 0)
			return true;
		w->wanted += len;
	}
	return false;
}

static int list_with(struct request *r, int flags)
{
	int64_t offset;

	TRY(READ(&r->args, &offset));
	TRY(request_parsed(r));
	bool resumes = offset && r->paused.dir == r->subject;
	SCOPED(fd)
	int fd = TRY(resumes ? fd_move(&r->paused.fd) : open_directory(r->subject, flags));

	if (offset)
		TRY(errno_result(lseek(fd, offset, SEEK_SET)));
	uint32_t ended = TRY(append_entries(&r->results, fd));

	WRITE(&r->results, &ended);
	if (!ended)
		r->handed->paused = (struct paused_listing){ MOVE(r->subject), fd_move(&fd) };
	return 0;
}

int serve_list(struct request *r)
{
	return list_with(r, 0);
}

int serve_survey(struct request *r)
{
	return list_with(r, O_NOATIME);
}

static int sync_with(struct request *r, int (*flush)(int fd))
{
	TRY(request_parsed(r));
	SCOPED(fd) int fd = TRY(open_directory(r->subject, 0));

	return (int)errno_result(flush(fd));
}

int serve_sync(struct request *r)
{
	return sync_with(r, fsync);
}

int serve_sync_fs(struct request *r)
{
	return sync_with(r, syncfs);
}

/* A file never gains a name under looser restrictions than it has. */
static int check_same_place(const struct node *dir, const struct node *other)
{
	bool same = dir->export == other->export && dir->read_only == other->read_only &&
		    dir->nosuid == other->nosuid;

	return same ? 0 : -EXDEV;
}

int serve_link(struct request *r)
{
	SCOPED(node) struct node *file = NULL;
	uint32_t handle;
	const char *name;

	TRY(READ(&r->args, &handle));
	TRY(node_get(handle, &file));
	TRY(read_last_name(r, &name));
	TRY(check_same_place(r->subject, file));
	TRY(pinned_check(r->subject->fd, name));
	TRY(noted(r, name, access_check_link(file, r->subject, name)));
	/* What is followed is our own link to the pinned file, even if that is a link itself. */
	return (int)errno_result(
		linkat(AT_FDCWD, fd_name(file->fd).text, r->subject->fd, name, AT_SYMLINK_FOLLOW));
}

static int remove_name(struct request *r, int flags)
{
	const char *name;

	TRY(read_last_name(r, &name));
	TRY(pinned_check(r->subject->fd, name));
	TRY(noted(r, name,
		  access_check_entry(r->subject, name, flags & AT_REMOVEDIR ? S_IFDIR : S_IFREG)));
	return (int)errno_result(unlinkat(r->subject->fd, name, flags));
}

int serve_unlink(struct request *r)
{
	return remove_name(r, 0);
}

int serve_rmdir(struct request *r)
{
	return remove_name(r, AT_REMOVEDIR);
}

int serve_rename(struct request *r)
{
	SCOPED(node) struct node *new_dir = NULL;
	struct gofer_rename how;
	const char *old_name, *new_name;

	TRY(READ(&r->args, &how));
	TRY(node_get(how.new_directory, &new_dir));
	TRY(gofer_read_name(&r->args, &old_name));
	TRY(read_last_name(r, &new_name));
	if (how.flags & ~(uint32_t)(RENAME_NOREPLACE | RENAME_EXCHANGE))
		return -EINVAL;
	if (!S_ISDIR(new_dir->type))
		return -ENOTDIR;
	TRY(check_same_place(r->subject, new_dir));
	TRY(pinned_check(r->subject->fd, old_name));
	TRY(pinned_check(new_dir->fd, new_name));
	TRY(noted(r, old_name, access_check_rename(r->subject, old_name, new_dir, new_name)));
	if (new_dir != r->subject)
		TRY(node_check_beneath(new_dir));
	return (int)errno_result(
		renameat2(r->subject->fd, old_name, new_dir->fd, new_name, how.flags));
}

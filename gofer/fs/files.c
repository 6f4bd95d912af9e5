/* Requests on one pinned file: opening it, and its attributes. */
#include <fcntl.h>
#include <sys/xattr.h>

#include "gofer/fs/access.h"
#include "gofer/fs/refusal.h"
#include "gofer/fs/request.h"
#include "gofer/fs/set_id.h"
#include "lib/fd.h"

int check_mode(const struct node *n, mode_t mode)
{
	return n->nosuid && !S_ISDIR(mode) && (mode & SET_ID_BITS) ? -EPERM : 0;
}

static int open_subject(struct request *r, int access)
{
	TRY(request_parsed(r));
	if (S_ISREG(r->subject->type))
		return reopen(r->subject->fd, access);
	return refusal_note_type(-EACCES, access == O_RDONLY ? ACCESS_READ : ACCESS_WRITE,
				 r->subject->fd, NULL);
}

int serve_open_read(struct request *r)
{
	return reply_fd(r, open_subject(r, O_RDONLY));
}

/* A write takes a file's privileges away, but a store through a mapping does not. */
static int disarm(int fd)
{
	struct statx st;

	TRY(describe(fd, &st));
	if (!(st.stx_mode & SET_ID_BITS) &&
	    getxattr(fd_name(fd).text, GOFER_CAPABILITY_XATTR, NULL, 0) < 0)
		return 0;
	return (int)errno_result(fchownat(fd, "", -1, -1, AT_EMPTY_PATH));
}

int serve_open_write(struct request *r)
{
	SCOPED(fd) int fd = TRY(open_subject(r, access_write_mode(r->subject)));

	if (r->subject->nosuid)
		TRY(disarm(fd));
	return reply_fd(r, fd_move(&fd));
}

static int set_times(const struct node *n, const struct gofer_setattr *set)
{
	const struct timespec times[] = {
		{ set->atime_sec, set->atime_nsec },
		{ set->mtime_sec, set->mtime_nsec },
	};

	return (int)errno_result(utimensat(n->fd, "", times, AT_EMPTY_PATH));
}

static int read_setattr(struct request *r, struct gofer_setattr *set)
{
	const struct node *n = r->subject;

	TRY(READ(&r->args, set));
	if ((set->mask & ~(uint32_t)(GOFER_SET_OWNER | GOFER_SET_MODE | GOFER_SET_TIMES)) ||
	    (set->mode & ~ALLPERMS))
		return -EBADMSG;
	TRY(request_parsed(r));
	/* Who may open a host device is not for the sandbox to say. */
	if (S_ISCHR(n->type) || S_ISBLK(n->type))
		return -EPERM;
	return set->mask & GOFER_SET_MODE ? check_mode(n, n->type | set->mode) : 0;
}

/* `owner` may be NULL. */
static int set_attributes(const struct node *n, const struct gofer_setattr *set,
			  const struct gofer_owner *owner)
{
	if (set->mask & GOFER_SET_OWNER)
		TRY(errno_result(fchownat(n->fd, "", set->uid, set->gid, AT_EMPTY_PATH)));
	if (set->mask & GOFER_SET_MODE)
		TRY(owner ? set_mode_under(n, set->mode, *owner) : set_mode(n, set->mode));
	return set->mask & GOFER_SET_TIMES ? set_times(n, set) : 0;
}

int serve_setattr(struct request *r)
{
	struct gofer_setattr set;

	TRY(read_setattr(r, &set));
	return set_attributes(r->subject, &set, NULL);
}

int serve_setattr_owned(struct request *r)
{
	struct gofer_owner owner;
	struct gofer_setattr set;
	struct statx st;

	TRY(READ(&r->args, &owner));
	TRY(read_setattr(r, &set));
	TRY(describe(r->subject->fd, &st));
	return st.stx_uid == owner.uid ? set_attributes(r->subject, &set, &owner) : -EPERM;
}

static int read_xattr_name(struct request *r, const char **ret)
{
	TRY(reader_string(&r->args, ret));
	TRY(request_parsed(r));
	return gofer_xattr_shared(*ret) ? 0 : -EOPNOTSUPP;
}

int serve_getxattr(struct request *r)
{
	struct writer *w = &r->results;
	const char *name;

	TRY(read_xattr_name(r, &name));
	if (strcmp(name, GOFER_CAPABILITY_XATTR) != 0)
		TRY(refusal_note(access_check(r->subject, ACCESS_READ), ACCESS_READ, r->subject,
				 NULL));
	w->wanted += TRY(errno_result(getxattr(fd_name(r->subject->fd).text, name,
					       w->bytes + w->wanted, GOFER_MAX_DATA)));
	return 0;
}

int serve_listxattr(struct request *r)
{
	struct writer *w = &r->results;
	char *list = w->bytes + w->wanted;

	TRY(request_parsed(r));
	size_t len =
		TRY(errno_result(listxattr(fd_name(r->subject->fd).text, list, GOFER_MAX_DATA)));

	list[len] = '\0';
	for (size_t at = 0, size; at < len; at += size) {
		size = strlen(list + at) + 1;
		if (gofer_xattr_shared(list + at)) {
			memmove(w->bytes + w->wanted, list + at, size);
			w->wanted += size;
		}
	}
	return 0;
}

int serve_setxattr(struct request *r)
{
	uint32_t flags;
	struct reader value;
	const char *name;

	TRY(READ(&r->args, &flags));
	TRY(reader_blob(&r->args, &value));
	TRY(read_xattr_name(r, &name));
	if (r->subject->nosuid && !strcmp(name, GOFER_CAPABILITY_XATTR))
		return -EPERM;
	return (int)errno_result(
		setxattr(fd_name(r->subject->fd).text, name, value.at, value.left, (int)flags));
}

int serve_removexattr(struct request *r)
{
	const char *name;

	TRY(read_xattr_name(r, &name));
	return (int)errno_result(removexattr(fd_name(r->subject->fd).text, name));
}

/*
 * Only a regular file comes with a descriptor. Anything else is pinned by its name, under which
 * somebody who reaches the folder by another way may have put an entry that is not theirs. So it is
 * given away only if it looks as we made it, and is made with a mode that no entry in use has.
 */
#include "gofer/fs/create.h"

#include <fcntl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>
#include <time.h>

#include "gofer/fs/access.h"
#include "gofer/fs/pinned.h"
#include "gofer/fs/refusal.h"
#include "gofer/fs/request.h"
#include "gofer/fs/set_id.h"
#include "lib/fd.h"

#define DEFAULT_ACL_XATTR "system.posix_acl_default"

enum {
	ACL_ENTRIES_MAX = 1024 /* twice what a block of ext4 holds */
};

/* An entry that is not a regular file. */
struct making {
	struct gofer_create how;
	const char *target;
	bool marked; /* sticky, and closed to its owner */
	struct timespec began;
};

static uid_t own_uid;

void create_init(void)
{
	own_uid = geteuid();
}

/*
 * It gets its set-id bits only once it has its owner. Where the host will not have that owner
 * (vfat, a squashed root) it keeps the one it got. What a default access list took stays off.
 */
static void give_away(const struct node *n, const struct statx *st, const struct gofer_create *how)
{
	if ((st->stx_uid != how->uid || st->stx_gid != how->gid) &&
	    fchownat(n->fd, "", how->uid, how->gid, AT_EMPTY_PATH) < 0)
		return;
	if (how->mode & ~st->stx_mode & SET_ID_BITS)
		IGNORE(set_mode_under(n, (st->stx_mode & ALLPERMS) | (how->mode & SET_ID_BITS),
				      (struct gofer_owner){ how->uid, how->gid }));
}

static mode_t first_mode(const struct gofer_create *how)
{
	return how->mode & ALLPERMS & ~SET_ID_BITS;
}

static int create_file(struct request *r, const struct gofer_create *how, const char *name,
		       int flags)
{
	TRY(refusal_note(access_check_entry(r->subject, name, S_IFREG), ACCESS_WRITE, r->subject,
			 name));
	flags |= access_create_mode(r->subject, name);
	SCOPED(fd)
	int fd = TRY(open_beneath(r->subject->fd, name, flags, first_mode(how)));
	struct node *file;
	struct statx st;

	TRY(node_of_file(r->subject, name, fd, &st, &file));
	give_away(file, &st, how);
	reply_node(r, file);
	return reply_fd(r, fd_move(&fd));
}

static int make_name(int dir, const char *name, const struct making *m)
{
	mode_t mode = m->marked ? S_ISVTX | (first_mode(&m->how) & ~S_IRWXU) : first_mode(&m->how);

	switch (m->how.mode & S_IFMT) {
	case S_IFDIR:
		return (int)errno_result(mkdirat(dir, name, mode));
	case S_IFLNK:
		return (int)errno_result(symlinkat(m->target, dir, name));
	case S_IFIFO:
	case S_IFSOCK:
		return (int)errno_result(mknodat(dir, name, (m->how.mode & S_IFMT) | mode, 0));
	default:
		return -EPERM;
	}
}

static bool was_born_before(const struct statx *st, struct timespec moment)
{
	if (!(st->stx_mask & STATX_BTIME))
		return false;
	return st->stx_btime.tv_sec == moment.tv_sec ? st->stx_btime.tv_nsec < moment.tv_nsec
						     : st->stx_btime.tv_sec < moment.tv_sec;
}

static bool leads_to(const struct node *link, const char *target)
{
	char found[PATH_MAX];
	ssize_t len = readlinkat(link->fd, "", found, sizeof(found));

	return (size_t)len == strlen(target) && !memcmp(found, target, len);
}

/* The folder's default access list may have taken rights away, but nothing adds any. */
static bool has_mark(const struct statx *st, const struct gofer_create *how)
{
	mode_t optional = S_ISGID | (how->mode & (S_IRWXG | S_IRWXO));

	return (st->stx_mode & ALLPERMS & ~optional) == S_ISVTX;
}

/* A server has its own clock, and its own idea of who we are. */
static bool looks_new(const struct node *n, const struct statx *st, const struct making *m)
{
	if (n->type != (m->how.mode & S_IFMT) || (m->marked && !has_mark(st, &m->how)))
		return false;
	if ((n->flags & GOFER_NODE_LOCAL) &&
	    (st->stx_uid != own_uid || was_born_before(st, m->began)))
		return false;
	return !S_ISLNK(n->type) || st->stx_uid == m->how.uid || leads_to(n, m->target);
}

/* What the folder's default access list takes from an owner, whose entry is always the first. */
static mode_t denied_to_owner(const struct node *dir)
{
	struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[ACL_ENTRIES_MAX];
	} acl;

	if (getxattr(fd_name(dir->fd).text, DEFAULT_ACL_XATTR, &acl, sizeof(acl)) <= 0)
		return 0;
	return ~((mode_t)acl.entries[0].e_perm << 6) & S_IRWXU;
}

static int unmark(const struct node *n, struct statx *st, const struct gofer_create *how)
{
	const mode_t mark = S_ISVTX | S_IRWXU;

	st->stx_mode = (uint16_t)((st->stx_mode & ~mark) | (how->mode & mark));
	return set_mode(n, st->stx_mode & ALLPERMS);
}

/* By now the name may also be that of a read-only export. */
static void give_away_if_new(struct node *n, const struct making *m)
{
	struct statx st;

	if (n->read_only || access_check(n, ACCESS_WRITE) < 0 || check_mode(n, m->how.mode) < 0 ||
	    describe(n->fd, &st) < 0 || !looks_new(n, &st, m))
		return;
	if (m->marked)
		IGNORE(unmark(n, &st, &m->how));
	give_away(n, &st, &m->how);
}

static int create_entry(struct request *r, struct making *m, const char *name)
{
	const mode_t mode = m->how.mode;
	struct node *made;

	TRY(refusal_note(access_check_entry(r->subject, name, mode), ACCESS_WRITE, r->subject,
			 name));
	if (S_ISCHR(mode) || S_ISBLK(mode))
		return refusal_note_type(-EPERM, ACCESS_WRITE, r->subject->fd, name);
	/* A link has no mode, and a server need not keep one. */
	m->marked =
		m->how.uid != own_uid && !S_ISLNK(mode) && (r->subject->flags & GOFER_NODE_LOCAL);
	if (m->marked)
		m->how.mode &= ~denied_to_owner(r->subject);
	clock_gettime(CLOCK_REALTIME_COARSE, &m->began);
	TRY(make_name(r->subject->fd, name, m));
	TRY(node_step(r->subject, name, &made));
	give_away_if_new(made, m);
	reply_node(r, made);
	return 0;
}

int serve_create(struct request *r)
{
	struct making m = { .target = "" };
	const char *name;

	TRY(READ(&r->args, &m.how));
	TRY(gofer_read_name(&r->args, &name));
	if (S_ISLNK(m.how.mode))
		TRY(reader_string(&r->args, &m.target));
	TRY(request_parsed(r));
	TRY(check_mode(r->subject, m.how.mode));
	TRY(pinned_check(r->subject->fd, name));
	return S_ISREG(m.how.mode) ? create_file(r, &m.how, name, O_CREAT | O_EXCL)
				   : create_entry(r, &m, name);
}

int serve_tmpfile(struct request *r)
{
	struct gofer_create how;

	TRY(READ(&r->args, &how));
	if (!S_ISREG(how.mode))
		return -EBADMSG;
	TRY(request_parsed(r));
	TRY(check_mode(r->subject, how.mode));
	return create_file(r, &how, ".", O_TMPFILE);
}

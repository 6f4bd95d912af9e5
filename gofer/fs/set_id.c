/*
 * No chmod can be told whose file it is to change, so one may always land just after a chown.
 * The set-id bits therefore go on while nobody can execute the file, and then the owner is checked.
 * Any later chown takes the bits off again. The right to execute comes last, as an access list that
 * says no more than a mode: the host stores that as the mode, and leaves the set-id bits as they
 * are.
 */
#include "gofer/fs/set_id.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pthread.h>
#include <sys/xattr.h>

#include "lib/fd.h"

#define ACL_XATTR "system.posix_acl_access"
#define ANY_EXEC (S_IXUSR | S_IXGRP | S_IXOTH)

/* The last step of one change must not meet the first of another. */
static pthread_mutex_t steps_lock = PTHREAD_MUTEX_INITIALIZER;

int set_mode(const struct node *n, mode_t mode)
{
	if (S_ISLNK(n->type))
		return -EOPNOTSUPP;
	return (int)errno_result(chmod(fd_name(n->fd).text, mode));
}

static bool is_of(const struct statx *st, struct gofer_owner owner)
{
	return st->stx_uid == owner.uid && st->stx_gid == owner.gid;
}

static bool belongs_to(const struct node *n, struct gofer_owner owner)
{
	struct statx st;

	return describe(n->fd, &st) == 0 && is_of(&st, owner);
}

static bool permit(const struct node *n, mode_t mode)
{
	const struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry user, group, other;
	} acl = {
		{ POSIX_ACL_XATTR_VERSION },
		{ ACL_USER_OBJ, mode >> 6 & S_IRWXO },
		{ ACL_GROUP_OBJ, mode >> 3 & S_IRWXO },
		{ ACL_OTHER, mode & S_IRWXO },
	};

	return setxattr(fd_name(n->fd).text, ACL_XATTR, &acl, sizeof(acl), 0) == 0;
}

/* A list that the file has would be lost. */
static bool can_permit(const struct node *n)
{
	return getxattr(fd_name(n->fd).text, ACL_XATTR, NULL, 0) < 0 && errno == ENODATA;
}

static bool is_set_gid(mode_t mode)
{
	return (mode & S_ISGID) && (mode & S_IXGRP);
}

static bool has_bits(const struct node *n, mode_t mode, struct gofer_owner owner)
{
	struct statx st;

	return describe(n->fd, &st) == 0 && is_of(&st, owner) &&
	       !((st.stx_mode ^ mode) & SET_ID_BITS) && is_set_gid(st.stx_mode) == is_set_gid(mode);
}

static bool add_bits(const struct node *n, mode_t mode, struct gofer_owner owner)
{
	if (set_mode(n, mode & ~ANY_EXEC) < 0 || !belongs_to(n, owner))
		return false;
	/* A chown clears set-group-id only if the group may execute, which alone gains nothing. */
	return !is_set_gid(mode) ||
	       (permit(n, mode & ~(S_IXUSR | S_IXOTH)) && belongs_to(n, owner));
}

static bool set_in_steps(const struct node *n, mode_t mode, struct gofer_owner owner)
{
	return can_permit(n) && (has_bits(n, mode, owner) || add_bits(n, mode, owner)) &&
	       permit(n, mode);
}

static int set_at_once(const struct node *n, mode_t mode, struct gofer_owner owner)
{
	if (belongs_to(n, owner)) {
		TRY(set_mode(n, mode));
		if (belongs_to(n, owner))
			return 0;
	}
	return set_mode(n, mode & ~SET_ID_BITS);
}

int set_mode_under(const struct node *n, mode_t mode, struct gofer_owner owner)
{
	if (!S_ISREG(n->type) || !((mode & S_ISUID) || is_set_gid(mode)))
		return set_mode(n, mode);
	/* A server may make anything of our access list, and may never answer. */
	if (!(n->flags & GOFER_NODE_LOCAL))
		return set_at_once(n, mode, owner);
	pthread_mutex_lock(&steps_lock);
	int result = set_in_steps(n, mode, owner) ? 0 : set_at_once(n, mode, owner);

	pthread_mutex_unlock(&steps_lock);
	return result;
}

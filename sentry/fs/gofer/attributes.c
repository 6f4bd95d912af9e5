/* Changing a file's attributes, and its extended attributes. */
#include <time.h>

#include "sentry/fs/gofer/internal.h"
#include "sentry/sync/clock.h"
#include "sentry/vfs/caller.h"

#define SET_ID_BITS (S_ISUID | S_ISGID)

static struct gofer_owner owner_of(const struct inode *inode)
{
	return (struct gofer_owner){ inode->attr.uid, inode->attr.gid };
}

/* `owner` is the one that the change rests on, or NULL. */
static int send_setattr(struct inode *inode, const struct gofer_setattr *set,
			const struct gofer_owner *owner)
{
	SCOPED(call) struct call c = { 0 };
	bool owned = owner && gofer_knows(gofer_of(inode), GOFER_SETATTR_OWNED);

	TRY(inode_call(&c, inode, owned ? GOFER_SETATTR_OWNED : GOFER_SETATTR));
	if (owned)
		WRITE(&c.args, owner);
	WRITE(&c.args, set);
	return call_run(&c);
}

struct set_id gofer_set_id_before_write(struct inode *inode)
{
	struct inode *common = inode_common(inode);

	if (!(inode->attr.mode & SET_ID_BITS))
		return (struct set_id){ 0 };
	common->set_id_keepers++;
	mode_t mode = gofer_refresh(inode) < 0 ? 0 : inode->attr.mode & ALLPERMS;

	return (struct set_id){ mode, owner_of(inode), common };
}

void set_id_drop(struct set_id *before)
{
	if (before->kept_for)
		before->kept_for->set_id_keepers--;
}

/* Set-group-id that marks no program is still there only if the writer may keep it. */
void gofer_keep_set_id(struct inode *inode, struct set_id before)
{
	bool harmless = (before.mode & (SET_ID_BITS | S_IXGRP)) == S_ISGID;

	if (!(before.mode & SET_ID_BITS) || !(harmless || cred_capable(caller_cred(), CAP_FSETID)))
		return;
	IGNORE(send_setattr(inode, &(struct gofer_setattr){ GOFER_SET_MODE, before.mode },
			    &before.owner));
	IGNORE(gofer_refresh(inode));
}

static int64_t nsec_of(const struct attr_change *change, unsigned given, unsigned now, int64_t nsec)
{
	if (!(change->mask & given))
		return UTIME_OMIT;
	return change->mask & now ? UTIME_NOW : nsec;
}

static struct gofer_setattr translate(const struct attr_change *change)
{
	return (struct gofer_setattr){
		.mask = (change->mask & (ATTR_UID | ATTR_GID) ? GOFER_SET_OWNER : 0) |
			(change->mask & ATTR_MODE ? GOFER_SET_MODE : 0) |
			(change->mask & (ATTR_ATIME | ATTR_MTIME) ? GOFER_SET_TIMES : 0),
		.mode = change->mode & ALLPERMS,
		.uid = change->mask & ATTR_UID ? change->uid : ID_INVALID,
		.gid = change->mask & ATTR_GID ? change->gid : ID_INVALID,
		.atime_sec = change->atime.sec,
		.atime_nsec = nsec_of(change, ATTR_ATIME, ATTR_ATIME_NOW, change->atime.nsec),
		.mtime_sec = change->mtime.sec,
		.mtime_nsec = nsec_of(change, ATTR_MTIME, ATTR_MTIME_NOW, change->mtime.nsec),
	};
}

static bool keeps_id(uint32_t wanted, uint32_t present)
{
	return wanted == ID_INVALID || wanted == present;
}

/*
 * Archivers set the owner and mode that a new file has anyway. That moves only its change time, and
 * within a tick of the host's clock not even that.
 */
static bool changes_nothing(const struct inode *inode, const struct gofer_setattr *set)
{
	const struct attr *attr = &inode->attr;
	int64_t tick;

	return !(set->mask & GOFER_SET_TIMES) && !(attr->mode & SET_ID_BITS) &&
	       keeps_id(set->uid, attr->uid) && keeps_id(set->gid, attr->gid) &&
	       (!(set->mask & GOFER_SET_MODE) || set->mode == (attr->mode & ALLPERMS)) &&
	       timespec_valid(attr->ctime) && clock_read(CLOCK_REALTIME_COARSE, &tick) &&
	       timespec_to_ns(attr->ctime) >= tick;
}

static bool may_change_any_file(const struct gofer_setattr *set)
{
	const struct cred *cred = caller_cred();

	if (set->mask & GOFER_SET_OWNER)
		return cred_capable(cred, CAP_CHOWN);
	return !(set->mask & GOFER_SET_MODE) ||
	       (cred_capable(cred, CAP_FOWNER) && cred_capable(cred, CAP_FSETID));
}

/* Root may take the file meanwhile, by a way that does not lead through this Sentry. */
static int change_as_owner(struct inode *inode, struct gofer_setattr set)
{
	const struct gofer_owner owner = owner_of(inode);

	if (set.uid == owner.uid)
		set.uid = ID_INVALID;
	int err = send_setattr(inode, &set, &owner);

	/* A write only wants set-id bits cleared, and the chown has done that. */
	if (err == -EPERM && set.mask == GOFER_SET_MODE && gofer_refresh(inode) == 0 &&
	    inode->attr.uid != owner.uid && (inode->attr.mode & ALLPERMS) == set.mode)
		return 0;
	return err;
}

/* The checks that come before a change of owner, mode or times have refreshed the attributes. */
int gofer_setattr(struct dentry *d, const struct attr_change *change)
{
	struct gofer_setattr set = translate(change);

	OWN_CHANGE(d, IN_ATTRIB | IN_MODIFY | (change->mask & ATTR_SIZE ? IN_CLOSE_WRITE : 0));
	if (change->mask & ATTR_SIZE) {
		TRY(gofer_truncate(d->inode, change->size));
		if ((change->mask & (ATTR_ATIME | ATTR_MTIME_NOW)) == ATTR_MTIME_NOW)
			set.mask &= ~(uint32_t)GOFER_SET_TIMES;
		TRY(gofer_refresh(d->inode));
	}
	if (change->mask && !set.mask)
		return 0;
	/* With nothing to set, this is a chown that keeps both ids. */
	set.mask = set.mask ?: GOFER_SET_OWNER;
	if (changes_nothing(d->inode, &set))
		return 0;
	TRY(may_change_any_file(&set) ? send_setattr(d->inode, &set, NULL)
				      : change_as_owner(d->inode, set));
	/* Modes and owners are sometimes taken from the cache, but times never. */
	return set.mask == GOFER_SET_TIMES ? 0 : gofer_refresh(d->inode);
}

static ssize_t run_for_bytes(struct call *c, void *buffer, size_t size)
{
	TRY(call_run(c));
	size_t len = c->results.left;

	if (size && reader_copy(&c->results, buffer, MIN(len, size)) == 0 && len > size)
		return -ERANGE;
	return (ssize_t)len;
}

/* Spares `ls -l` a request for each file's label and access list. */
static int begin_xattr_call(struct call *c, struct dentry *d, enum gofer_op op, const char *name)
{
	return gofer_xattr_shared(name) ? inode_call(c, d->inode, op) : -EOPNOTSUPP;
}

ssize_t gofer_getxattr(struct dentry *d, const char *name, void *value, size_t size)
{
	SCOPED(call) struct call c = { 0 };

	if (gofer_xattr_shared(name) && strcmp(name, GOFER_CAPABILITY_XATTR) != 0)
		TRY(gofer_check_readable(d->inode));
	TRY(begin_xattr_call(&c, d, GOFER_GETXATTR, name));
	writer_string(&c.args, name);
	return run_for_bytes(&c, value, size);
}

ssize_t gofer_listxattr(struct dentry *d, char *names, size_t size)
{
	SCOPED(call) struct call c = { 0 };

	TRY(inode_call(&c, d->inode, GOFER_LISTXATTR));
	ssize_t len = TRY(run_for_bytes(&c, names, size));

	return size && len && names[len - 1] ? call_reject(&c) : len;
}

int gofer_setxattr(struct dentry *d, const char *name, const void *value, size_t size, int flags)
{
	OWN_CHANGE(d, IN_ATTRIB);
	SCOPED(call) struct call c = { 0 };

	TRY(begin_xattr_call(&c, d, GOFER_SETXATTR, name));
	WRITE(&c.args, &flags);
	writer_blob(&c.args, value, size);
	writer_string(&c.args, name);
	return call_run(&c);
}

int gofer_removexattr(struct dentry *d, const char *name)
{
	OWN_CHANGE(d, IN_ATTRIB);
	SCOPED(call) struct call c = { 0 };

	TRY(begin_xattr_call(&c, d, GOFER_REMOVEXATTR, name));
	writer_string(&c.args, name);
	return call_run(&c);
}

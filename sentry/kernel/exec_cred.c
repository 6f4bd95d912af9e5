/* The credentials of a new program: set-id bits, the file's capabilities and root's. */
#include <linux/personality.h>
#include <linux/securebits.h>

#include "sentry/kernel/exec_private.h"
#include "sentry/kernel/ptrace.h"
#include "sentry/vfs/context.h"
#include "sentry/vfs/file.h"

/* Set-id files of another namespace, such as a pod member's, or of none are not ours to trust. */
static bool mount_grants_privilege(const struct exec *e)
{
	const struct file *f = e->program.file;

	return !(f->path.mount->flags & MOUNT_NOSUID) && f->path.mount->ns == e->task->ns->mount &&
	       user_ns_within(e->task->cred->user_ns, f->inode->sb->user_ns);
}

/* The file may have become set-id since it was opened, and closed to the caller in the same step.
 */
static bool is_set_id_for_caller(const struct exec *e)
{
	struct inode *inode = e->program.file->inode;

	return (inode->attr.mode & (S_ISUID | S_ISGID)) &&
	       inode_permission(inode, e->task->cred, MAY_EXEC) == 0;
}

static void apply_set_id(struct exec *e)
{
	const struct attr *attr = &e->program.file->inode->attr;
	const struct user_ns *ns = e->cred->user_ns;

	if (!is_set_id_for_caller(e) || e->task->no_new_privs || !mount_grants_privilege(e) ||
	    id_map_inside(&ns->uid_map, attr->uid) == ID_INVALID ||
	    id_map_inside(&ns->gid_map, attr->gid) == ID_INVALID)
		return;
	if (attr->mode & S_ISUID)
		e->cred->euid = attr->uid;
	if ((attr->mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP))
		e->cred->egid = attr->gid;
}

bool exec_is_unsafe(const struct task *t)
{
	const struct task *other;
	int64_t sharers = 0;

	TAILQ_FOREACH(other, &t->process->tasks, in_process)
		sharers += other->fs == t->fs;
	return t->no_new_privs || !ptrace_allows_privilege(t) || ref_count(&t->fs->ref) > sharers;
}

static void withhold_privilege(const struct task *t, struct cred *cred)
{
	if (t->no_new_privs || !cred_ns_capable(t->cred, cred->user_ns, CAP_SETUID)) {
		cred->euid = cred->uid;
		cred->egid = cred->gid;
	}
	cred->cap_permitted &= t->cred->cap_permitted;
}

static void settle(struct cred *cred, bool privileged_file, bool effective)
{
	cred->suid = cred->fsuid = cred->euid;
	cred->sgid = cred->fsgid = cred->egid;
	if (privileged_file)
		cred->cap_ambient = 0;
	cred->cap_permitted |= cred->cap_ambient;
	cred->cap_effective = effective ? cred->cap_permitted : cred->cap_ambient;
	cred->securebits &= ~(unsigned)SECBIT_KEEP_CAPS;
}

/* Sets the permitted capabilities, and says whether they are to be effective. */
static int grant_capabilities(struct cred *cred, const struct file_caps *file)
{
	uid_t root =
		cred->securebits & SECBIT_NOROOT ? ID_INVALID : uid_from_guest(cred->user_ns, 0);

	cred->cap_permitted = (cred->cap_bounding & file->permitted) |
			      (cred->cap_inheritable & file->inheritable);
	/* Such a program does not check that it has what it needs. */
	if (file->effective && (file->permitted & ~cred->cap_permitted))
		return -EPERM;
	if (cred->uid != root && (cred->euid != root || file->present))
		return file->effective;
	cred->cap_permitted = cred->cap_bounding | cred->cap_inheritable;
	return file->effective || cred->euid == root;
}

int exec_prepare_cred(struct exec *e)
{
	const struct task *t = e->task;
	struct file_caps file = { 0 };

	if (mount_grants_privilege(e))
		TRY(file_caps_read(e->program.file, t->cred, &file));
	TRY(file_settle_set_id(e->program.file));

	struct cred *cred = e->cred = cred_copy(t->cred);

	if (!cred)
		return -ENOMEM;
	apply_set_id(e);

	bool set_id = cred->euid != cred->uid || cred->egid != cred->gid;
	bool effective = TRY(grant_capabilities(cred, &file));
	bool gains = set_id || (cred->cap_permitted & ~t->cred->cap_permitted);

	e->gains_privilege = gains && !exec_is_unsafe(t);
	if (gains && !e->gains_privilege)
		withhold_privilege(t, cred);
	settle(cred, set_id || file.present, effective);
	e->secure = set_id || (cred->uid != uid_from_guest(cred->user_ns, 0) &&
			       (effective || (cred->cap_permitted & ~cred->cap_ambient)));
	e->personality =
		t->personality & ~(uint32_t)(gains ? PER_CLEAR_ON_SETID : READ_IMPLIES_EXEC);
	return 0;
}
